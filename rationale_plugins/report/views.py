"""Maps each prediction type to its view."""

from rationale_plugins.formats.predictions import (
    AnswerPrediction,
    Prediction,
    ResponsePrediction,
    SelectionPrediction,
)
from rationale_plugins.report.answer_view import AnswerView
from rationale_plugins.report.response_view import ResponseView
from rationale_plugins.report.selection_view import SelectionView
from rationale_plugins.report.view import PredictionView

VIEW_CLASSES: dict[type, type[PredictionView]] = {
    SelectionPrediction: SelectionView,
    AnswerPrediction: AnswerView,
    ResponsePrediction: ResponseView,
}


def build_view(prediction: Prediction) -> PredictionView:
    """Return the view for the type of `prediction`."""
    return VIEW_CLASSES[type(prediction)](prediction)
