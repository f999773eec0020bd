"""Each expected value is worked out on paper from the equation."""

import math

import pytest
import torch

from qtgvqa.models.batch import UNSEEN_TYPE
from qtgvqa.models.losses import hinge_loss, reconstruction_loss, type_losses
from qtgvqa.models.scaling import Standardiser
from qtgvqa.models.type_guidance import AWMTL, TypeEmbedding


def test_hinge_takes_the_hardest_wrong_option_and_ignores_blanks():
    scores = torch.tensor([[2.0, 1.5, 1.75], [0.0, 3.0, -math.inf], [-math.inf, -4.0, -2.0]])
    assert hinge_loss(scores, torch.tensor([0, 1, 1])).tolist() == [0.75, 0, 3]
    assert hinge_loss(scores, torch.tensor([0, 1, 1]), margin=4).tolist() == [3.75, 1, 6]


def test_reconstruction_is_a_mean_over_the_elements_that_count():
    predicted = torch.tensor([[1.0, 3.0], [50.0, 50.0], [0.0, 2.0]])
    assert reconstruction_loss(predicted, torch.zeros(3, 2), torch.tensor([True, False, True])) == (1 + 9 + 0 + 4) / 4
    assert reconstruction_loss(predicted, torch.zeros(3, 2), torch.zeros(3, dtype=torch.bool)) == 0


def test_type_losses_run_over_the_types_in_the_batch():
    hinge, types = torch.tensor([1.0, 3.0, 8.0]), torch.tensor([0, 0, 2])
    average, weighted = type_losses(hinge, types, torch.tensor([0.5, 0.25, 0.25]))
    assert (average, weighted) == ((2 + 8) / 2, 0.5 * 2 + 0.25 * 8)


def test_awmtl_gives_the_harder_type_more_weight():
    awmtl = AWMTL(2)
    assert awmtl.weights.tolist() == [0.5, 0.5]
    awmtl.update(loss=torch.tensor([0.2, 1.0]), accuracy=torch.tensor([0.9, 0.5]))  # P = 0.15 and 0.75
    assert awmtl.weights.tolist() == pytest.approx([0.354344, 0.645656], abs=1e-6)
    assert awmtl.loss_scale(torch.tensor([1, 0])).tolist() == pytest.approx([1.291313, 0.708687], abs=1e-6)


def test_awmtl_with_the_printed_sign_and_another_alpha():
    awmtl = AWMTL(2, alpha=0.25, favours_hard_types=False)
    awmtl.update(loss=torch.tensor([0.2, 1.0]), accuracy=torch.tensor([0.9, 0.5]))  # P = 0.125 and 0.625
    assert awmtl.weights.tolist() == pytest.approx([0.622459, 0.377541], abs=1e-6)


def test_type_embedding_starts_neutral_and_stays_so_for_unseen_types():
    embedding, types, weights = (
        TypeEmbedding(2, 2),
        torch.tensor([1, UNSEEN_TYPE, 0]),
        torch.tensor([0.25, 0.75]),
    )
    assert not embedding(types, weights).any()
    embedding.weight.data = torch.tensor([[4.0, 8.0], [4.0, -4.0]])
    assert embedding(types, weights).tolist() == [[3, -3], [0, 0], [1, 2]]


def test_standardiser():
    scaler = Standardiser(2, norm=10)
    scaler.fit(torch.tensor([[4.0, 5.0], [-2.0, -3.0]]).half().split(1))  # mean (1, 1), both 5 away from it
    assert scaler(torch.tensor([4.0, 5.0])).tolist() == [6, 8]
