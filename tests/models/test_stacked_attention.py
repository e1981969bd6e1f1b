import pytest
import torch
from torch.nn import functional as F

from tuwen_models.stacked_attention import AttentionShape, StackedAttentionNet

IDS = torch.tensor([[3, 1, 4, 1, 5], [2, 6, 0, 0, 0], [5, 0, 0, 0, 0]])


def small(**options):
    torch.manual_seed(0)
    sizes = {"word_width": 7, "filters": (2, 3, 4), "attention_width": 5}
    return StackedAttentionNet(AttentionShape(words=6, answers=4, **sizes, **options)).eval()


def test_the_network_computes_the_papers_formulas():
    network, photos = small(), torch.randn(2, 9, 512)
    logits, attention = network(IDS, network.look(photos), torch.tensor([0, 0, 1]))
    columns = network.question.filters.weight.split([2, 3, 3, 4, 4, 4])
    kernels = [torch.stack(columns[a:b][::-1], -1) for a, b in ((0, 1), (1, 3), (3, 6))]
    for n, photo in enumerate((0, 0, 1)):
        words = network.words(IDS[n][IDS[n] != 0]).T
        pooled = [F.conv1d(F.pad(words, (k.shape[-1] - 1, 0)), k).amax(1) for k in kernels]
        query = (torch.cat(pooled) + network.question.bias).tanh()
        regions = network.regions(photos[photo]).tanh()
        for step, layer in enumerate(network.layers):
            weights = layer.score((layer.keys(regions) + layer.query(query)).tanh()).softmax(0)
            query = query + (weights * regions).sum(0)
            torch.testing.assert_close(attention[step][n], weights[:, 0])
        torch.testing.assert_close(logits[n], network.classifier(query))


@pytest.mark.parametrize("question_model", ["cnn", "lstm"])
def test_an_answer_does_not_depend_on_its_batch(question_model):
    network = small(question_model=question_model, layers=3)
    scene = network.look(torch.randn(1, 9, 512))
    together, steps = network(IDS, scene)
    assert len(steps) == 3
    for ids, expected in zip(IDS, together, strict=True):
        torch.testing.assert_close(network(ids[ids != 0][None], scene)[0][0], expected)
