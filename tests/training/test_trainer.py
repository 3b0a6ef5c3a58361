"""The trainer's optimizations leave its updates equal to upstream's."""

import pytest
import torch

from rationale_plugins.archival.checkpoints import load_checkpoint


@pytest.mark.parametrize(
    ("grad_norm", "grad_clipping"), [(0.5, 5.0), (0.5, 1e-3), (True, 1e-3), (False, 1e-3)]
)
def test_clipping_matches_upstream_trainer(train, tmp_path, grad_norm, grad_clipping):
    weights = []
    for trainer in ("rationale", "gradient_descent"):
        overrides = {
            "trainer": {"grad_norm": grad_norm, "grad_clipping": grad_clipping},
            "trainer.type": trainer,
            "trainer.optimizer": {"type": "sgd", "lr": 0.1},
            "data_loader.shuffle": False,
            "model": {"dropout": 0, "encoder": {"dropout": 0}},
            "settings.validation": None,
        }
        weights.append(
            torch.load(
                train("fever_single_s", tmp_path / trainer, **overrides).with_name("best.th")
            )
        )
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("optimizer", ["adamw", "huggingface_adamw"])
def test_adamw_is_fused(train, tmp_path, optimizer):
    train("fever_single_s", tmp_path, trainer__optimizer={"type": optimizer})
    state = load_checkpoint(tmp_path / "training_state_e1_b0.th")
    assert [group["fused"] for group in state["optimizer"]["param_groups"]] == [True]
