"""An encoder that keeps a Hugging Face checkpoint's sequence classification head."""

from typing import Any

import torch
from torch import Tensor

from rationale_plugins.encoding.encoder import Encoder, Request


class ClassifyingEncoder(Encoder):
    """Returns the checkpoint's logits, (sequences, classes), instead of `[CLS]` vectors."""

    def _encode_chunk(
        self, request: Request, indices: list[int], *args: Any, **kwargs: Any
    ) -> Tensor:
        if not self.is_packed:  # The model's own forward pass applies the head.
            return super()._encode_chunk(request, indices, *args, **kwargs)
        config = self.transformer.config
        uses_mean = config.model_type == "modernbert" and config.classifier_pooling == "mean"
        request = request._replace(every_token=uses_mean)
        output = super()._encode_chunk(request, indices, *args, **kwargs)
        if uses_mean:
            token_vectors = output.split(request.lengths[indices].tolist())
            output = torch.stack([rows.mean(0) for rows in token_vectors])
        # Shape of `vectors`: (sequences, hidden)
        model, vectors = self.transformer, output.float()
        with torch.autocast(vectors.device.type, enabled=False):
            if model.config.model_type == "bert":
                return model.classifier(model.bert.pooler(vectors[:, None]))
            if model.config.model_type == "deberta-v2":
                return model.classifier(model.pooler(vectors[:, None]))
            if model.config.model_type == "distilbert":
                return model.classifier(model.pre_classifier(vectors).relu())
            if model.config.model_type == "modernbert":
                return model.classifier(model.head(vectors))
            head = model.classifier
            return head.out_proj(head.dense(vectors).tanh())
