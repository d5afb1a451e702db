import numpy as np
import torch
from scipy.sparse import csr_array

from cat_sim.models.neural.graphs import Relation


def test_products_and_gradients_equal_the_dense_ones_after_reweighting():
    generator = np.random.default_rng(0)
    linked = generator.random((7, 5)) < 0.4
    dense = np.where(linked, generator.normal(size=linked.shape), 0).astype(np.float32)
    relation = Relation(csr_array(linked), torch.device("cpu")).reweighted(dense[linked])
    for product, matrix in ((relation.to_left, dense), (relation.to_right, dense.T)):
        rows = torch.eye(matrix.shape[1], requires_grad=True)
        result = product(rows)
        result.backward(torch.tensor(matrix))
        assert np.allclose(result.detach().numpy(), matrix)
        assert np.allclose(rows.grad.numpy(), matrix.T @ matrix, atol=1e-6)
