import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from maxent.linalg import InMemory, Ramps, Weighted, describe

RAMPS = Ramps(np.array([1, 1, 1, 0]), np.array([0, 1, 2, 5.0]), np.array([4, 3, 2, 5.0]))


def test_ramps_are_flat_beyond_their_ends_and_a_step_includes_its_knot():
    x = np.array([-1e300, 0, 1, np.nextafter(2, 0), 2, 3.5, 4, 1e300])
    written = RAMPS.at(np.array([x + 3, x])).stored()
    assert_allclose(written[:, 0], np.interp(x, [0, 4], [0, 1]))
    assert_allclose(written[:, 1], np.interp(x, [1, 3], [0, 1]))
    assert_array_equal(written[:, 2], x >= 2)
    assert_array_equal(written[:, 3], x + 3 >= 5)


def test_a_constant_inside_a_piece_has_no_deviation():
    for value in np.linspace(0.1, 3.9, 23):
        matrix = RAMPS.at(np.full((2, 20), value))
        assert not describe(InMemory(Weighted(matrix, np.full(20, 0.05)))).deviation.any()


def test_squares_multiply_as_their_entries_do():
    matrix = RAMPS.at(np.random.default_rng(0).uniform(-1, 6, (2, 30)))
    squares = matrix.entrywise(np.square)
    assert_allclose(squares.stored(), matrix.stored() ** 2)
    assert_allclose(squares.matvec(np.eye(4)), matrix.stored().T ** 2)
