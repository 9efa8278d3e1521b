from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.gradient import hessian, pushforward
from pytensor.graph import vectorize_graph
from scipy.special import softmax

from pymc_simplex import entmax, sparsemax
from pymc_simplex._entmax.ops import EntmaxPullback, SparsemaxPullback
from pymc_simplex._ops.kernel_op import KernelOp

ALPHAS = [1, 1 + 1e-12, 1 + 1e-6, 1.01, 1.25, 1.5, 1.8, 1.999, 2, 2.001, 2.5, 4, 10, 40]
#: Runs the kernels from Python, and compiles no graph.
PLAIN = pytensor.Mode(linker="py", optimizer=None)


def exact_entmax(x, alpha):
    """Bisect on the threshold, in enough digits to resolve a probability of 1e-3 at any alpha."""
    with mpmath.workdps(45 + 3 * int(alpha)):
        x, degree = [mpmath.mpf(score) - max(x) for score in x], mpmath.mpf(alpha) - 1

        def at(threshold):
            if degree == 0:
                return [mpmath.exp(score - threshold) for score in x]
            return [max(1 + degree * (score - threshold), 0) ** (1 / degree) for score in x]

        low, high = mpmath.mpf(0), mpmath.mpf(10)
        for _ in range(mpmath.mp.prec):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(at(middle)) > 1 else (low, middle)
        return np.array(at(low))


def sorted_sparsemax(x):
    x = (x - x.max(-1, keepdims=True)).astype(np.longdouble)
    means = (np.cumsum(-np.sort(-x), -1) - 1) / np.arange(1, x.shape[-1] + 1)
    return np.maximum(x - means.max(-1, keepdims=True), 0).astype(float)


class Compiled:
    """Both normalizers of a matrix, each with its gradients for a given cotangent."""

    def __init__(self, mode):
        x, cotangent, alpha = pt.dmatrix(), pt.dmatrix(), pt.dvector()

        def with_gradients(p, *inputs):
            outputs = [p, *pt.grad(None, inputs, known_grads={p: cotangent})]
            return pytensor.function([*inputs, cotangent], outputs, mode=mode)

        self.sparsemax = with_gradients(sparsemax(x), x)
        self.entmax = with_gradients(entmax(x, alpha), x, alpha)

    def __call__(self, x, alpha=None, cotangent=None):
        x = np.atleast_2d(x).astype(float)
        cotangent = np.arange(x.shape[1], dtype=float) if cotangent is None else cotangent
        cotangent = np.broadcast_to(cotangent, x.shape).astype(float, order="C")
        if alpha is None:
            return [np.asarray(result) for result in self.sparsemax(x, cotangent)]
        alpha = np.broadcast_to(alpha, len(x)).astype(float)
        return [np.asarray(result) for result in self.entmax(x, alpha, cotangent)]


@pytest.fixture(
    scope="module", params=["NUMBA", "CVM", pytest.param("JAX", marks=pytest.mark.slow)]
)
def run(request):
    """The kernels, and under JAX the definitions that an accelerator would run."""
    with mock.patch("jax.default_backend", return_value="gpu"):
        return Compiled(request.param)


@pytest.fixture(scope="module")
def kernels():
    return Compiled(PLAIN)


def test_threshold(run):
    p, gradient = run([0.9, 0.6, -1])
    assert_allclose(p, [[0.65, 0.35, 0]], rtol=1e-15)
    assert_array_equal(gradient, [[-0.5, 0.5, 0]])


@pytest.mark.parametrize(
    ("alpha", "expected"), [(None, [0.65, 0, 0.35]), (1.5, [0.605468, 0, 0.394532])]
)
def test_mask(run, alpha, expected):
    assert_allclose(run([0.9, -np.inf, 0.6], alpha)[0], [expected], rtol=2e-6)


@pytest.mark.parametrize("alpha", [None, 1, 1.2, 1.5, 2, 3])
def test_masked_entry_is_as_good_as_absent(run, alpha):
    masked = run([0.9, -np.inf, 0.6], alpha, [1, np.nan, 3])
    absent = run([0.9, 0.6], alpha, [1, 3])
    for result, expected in zip(masked, absent, strict=True):
        assert_allclose(result, np.insert(expected, 1, 0, 1) if result.ndim == 2 else expected)


@pytest.mark.parametrize("length", [3, 70])
@pytest.mark.parametrize("alpha", [None, 1, 1.5, 3])
def test_row_with_nothing_left_is_nan_alone(run, alpha, length):
    x = np.tile(np.linspace(0, 0.1, length), (6, 1))
    x[1], x[2, 0], x[3, -1], x[4, 1] = -np.inf, np.nan, np.nan, np.inf
    for result, clean in zip(run(x, alpha), run(x[0], alpha), strict=True):
        assert np.isnan(result[1:5]).all()
        assert_allclose(result[[0, 5]], clean[[0, 0]], rtol=1e-11, equal_nan=False)


@pytest.mark.parametrize("length", [3, 70])
def test_variable_alpha_out_of_range_is_nan_alone(run, length):
    p, *_ = run(np.zeros((6, length)), [1.5, 0.999, -1, np.nan, np.inf, 3])
    assert np.isnan(p[1:5]).all()
    assert_allclose(p[[0, 5]], 1 / length)


def test_softmax_end(run):
    excess = np.array([0, 1e-15, 1e-12, 1e-9, 1e-6])
    p, _, in_alpha = run([[0, np.log(3)]] * 5, 1 + excess, [1, 0])
    slope = 3 / 32 * (np.log(0.75) ** 2 - np.log(0.25) ** 2)
    assert slope == pytest.approx(-0.1724, abs=5e-5)
    assert_allclose(p[:, 0], 0.25 + slope * excess, atol=1e-12, rtol=0)
    assert (abs(in_alpha - slope) <= 1e-14 + excess).all()


@pytest.fixture(scope="module")
def exact_cases():
    """Rows with their exact results, and exact derivatives along one direction and in alpha."""
    rng = np.random.default_rng(1)
    alpha = np.repeat(ALPHAS, 2)
    x = rng.normal(size=(len(alpha), 6)) * np.tile([1, 0.05], len(ALPHAS))[:, None]
    x[-3] *= 1e-5  # several survive even at alpha = 10
    x[-1] *= 1e-22
    cotangent, direction = rng.normal(size=(2, 6))
    rows = []
    with mpmath.workdps(200):
        for row, a in zip(x, alpha, strict=True):
            p, h = exact_entmax(row, a), mpmath.mpf(1e-16)
            moved = exact_entmax(row + direction * h * abs(row).max(), a)
            along = (moved - p) @ cotangent / h / abs(row).max()
            in_alpha = (exact_entmax(row, mpmath.mpf(a) + h) - p) @ cotangent / h
            rows.append([*p, along, in_alpha])
    return x, alpha, cotangent, direction, np.array(rows, dtype=float)


@pytest.mark.parametrize("padding", [0, 100], ids=["short rows", "long rows"])
def test_value_and_gradients_match_high_precision(run, exact_cases, padding):
    x, alpha, cotangent, direction, exact = exact_cases
    padded = np.pad(x, [(0, 0), (0, padding)], constant_values=-1e4)
    p, in_x, in_alpha = run(padded, alpha, np.pad(cotangent, (0, padding)))
    assert_allclose(p[:, :6], exact[:, :6], atol=1e-14, rtol=0)
    assert_array_equal(p[:, :6] == 0, exact[:, :6] == 0)
    assert_allclose(in_x[:, :6] @ direction, exact[:, 6], rtol=1e-9, atol=1e-12)
    assert_allclose(in_alpha, exact[:, 7], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("alpha", [3, 10, 30])
def test_tiny_probability_at_large_alpha(run, alpha):
    """At 1e-9 the threshold is within rounding of the score, and the slope dwarfs the other."""
    degree, least = alpha - 1, 1e-9
    gap = ((1 - least) ** degree - least**degree) / degree
    p, in_x, _ = run([gap, 0], alpha, [0.3, 1.3])
    assert_allclose(p, [[1 - least, least]], atol=1e-15, rtol=0)
    slope = 1 / ((1 - least) ** (degree - 1) + least ** (degree - 1))
    assert_allclose(in_x, [[-slope, slope]], rtol=1e-12)


@pytest.mark.parametrize("alpha", [None, 1, 1.3, 1.5, 2.5, 1e3, 1e300])
def test_any_magnitude(run, alpha):
    row = np.array([0.75, 0.5, 0.625, -3])
    p, *_ = run([row, row + 2.0**48, row - 2.0**48, [1e308, -1e308, 1e308, 0], row * 1e-320], alpha)
    assert_allclose(p[1:3], p[[0, 0]], atol=1e-15)
    assert_allclose(p[3], [0.5, 0, 0.5, 0], rtol=1e-15)
    assert_allclose(p.sum(1), 1, rtol=1e-15)
    assert_allclose(run([[-1e299, -2e299], [1e299, 2e299]], alpha)[0], np.eye(2), rtol=1e-15)


@pytest.mark.parametrize("shape", [(1, 1), (40, 1), (1, 10), (33, 7), (70, 64), (3, 65), (2, 5000)])
@pytest.mark.parametrize("scale", [3, 0.1, 1e-4])
def test_familiar_members_of_the_family(kernels, shape, scale):
    x = np.random.default_rng(2).normal(size=shape) * scale
    expected = sorted_sparsemax(x)
    assert_allclose(kernels(x)[0], expected, atol=3e-16, rtol=1e-15)
    assert_allclose(kernels(x, 2)[0], expected, atol=1e-14, rtol=0)
    assert_allclose(kernels(x, 1)[0], softmax(x, -1), rtol=1e-13)


def slow_for_michelot(length):
    """A row whose gaps grow so fast that each step drops few entries, until precision runs out."""
    row = np.zeros(length)
    for dropped in range(1, length):
        threshold = (row[dropped:].sum() - 1) / (length - dropped)
        row[dropped - 1] = threshold - 1e-16 * 4.0**dropped
        if row[dropped - 1] < -0.5:
            return row


@pytest.mark.parametrize(
    "row",
    [
        slow_for_michelot(100_000),
        np.r_[0.5, np.zeros(100_000)],
        -np.geomspace(1e-300, 1, 100_000),
        np.linspace(0, 1, 100_000) ** 8,
    ],
    ids=["growing gaps", "ties", "geometric", "convex"],
)
def test_adversarial_rows(kernels, row):
    assert_allclose(kernels(row)[0][0], sorted_sparsemax(row), atol=1e-15, rtol=0)
    for alpha in [1.5, 1.9, 5]:
        assert_is_entmax(kernels(row, alpha)[0][0], row, alpha)


def assert_is_entmax(p, x, alpha):
    """Check the conditions for a maximum: `x - p ** degree / degree` is level on the support."""
    assert (p >= 0).all()
    assert p.sum() == pytest.approx(1, abs=1e-12)
    level = x - x.max() - p ** (alpha - 1) / (alpha - 1)
    on = p > 1e-4 * p.max()
    assert np.ptp(level[on]) < 1e-11
    assert (level[p == 0] < level[on].max() + (1e-13) ** min(alpha - 1, 1) / (alpha - 1)).all()


matrices = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.floats(-3, 3)
)


@given(matrices, st.floats(1.05, 12), st.randoms(use_true_random=False))
def test_maximises_its_objective_in_any_order(kernels, x, alpha, random):
    p, in_x, _ = kernels(x, alpha)
    for probabilities, scores in zip(p, x, strict=True):
        assert_is_entmax(probabilities, scores, alpha)
    order = random.sample(range(x.shape[1]), x.shape[1])
    assert_allclose(kernels(x[:, order], alpha)[0], p[:, order], atol=1e-13, rtol=0)
    assert (abs(in_x.sum(1)) <= 1e-12 * abs(in_x).sum(1) + 1e-14).all()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (0, 100)])
@pytest.mark.parametrize("alpha", [None, 1.5])
def test_empty(run, shape, alpha):
    p, in_x, *_ = run(np.zeros(shape), alpha)
    assert p.shape == in_x.shape == shape


def test_pullback_definitions_equal_their_kernels(kernels):
    rng = np.random.default_rng(3)
    x, cotangent = rng.normal(size=(2, len(ALPHAS), 9))
    p, alpha = kernels(x / 4, ALPHAS)[0], np.array(ALPHAS)[:, None]
    for op, inputs in [
        (SparsemaxPullback(), [p, cotangent]),
        (EntmaxPullback(), [p, alpha, cotangent]),
    ]:
        tensors = [pt.constant(value) for value in inputs]
        for defined, computed in zip(
            op.definition(*tensors), op(*tensors, return_list=True), strict=True
        ):
            assert_allclose(defined.eval(mode=PLAIN), computed.eval(mode=PLAIN), atol=1e-12)


@pytest.mark.parametrize("alpha", [1, 1.3, 1.5, 2, 3, "variable"])
def test_jax_differentiates_the_forward_graph(kernels, alpha, jax_device):
    import jax
    from pymc.sampling.jax import get_jaxified_graph

    x, alphas = pt.dmatrix(), pt.dvector()
    forward = get_jaxified_graph([x, alphas], [entmax(x, alphas if alpha == "variable" else alpha)])
    values = np.array([1, 1.2, 1.7, 3]) if alpha == "variable" else np.full(4, float(alpha))
    scores = np.random.default_rng(4).normal(size=(4, 5)) / 4
    scores[:, 2] = -np.inf
    p, in_x, in_alpha = kernels(scores, values, [0, 1, np.nan, 3, 4])

    result, pull_back = jax.vjp(lambda *inputs: forward(*inputs)[0], scores, values)
    gradients = pull_back(np.tile([0, 1, np.nan, 3, 4], (4, 1)))
    assert_allclose(result, p, atol=1e-14)
    assert_allclose(gradients[0], in_x, atol=1e-12, equal_nan=False)
    if alpha == "variable":
        assert_allclose(gradients[1], in_alpha, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("normalize", [lambda x, _: sparsemax(x), entmax], ids=["sparse", "ent"])
def test_second_derivatives_and_forward_mode(normalize, jax_device):
    import jax
    from pymc.sampling.jax import get_jaxified_graph

    point = pt.dvector()
    p = normalize(point[:-1], point[-1])
    cost = (pt.sin(3 * p) * np.arange(5)).sum()
    direction = np.linspace(-1, 2, 6)
    moves = [
        pushforward(cost, point, pt.constant(direction), use_op_pushforward=own)
        for own in (False, True)
    ]
    gradient = pt.grad(cost, point)
    curvature = pt.grad(gradient @ direction, point)
    derivatives = pytensor.function([point], [gradient, curvature, *moves], mode="FAST_COMPILE")
    forward = get_jaxified_graph([point], [cost])
    jax_hessian = jax.jit(jax.hessian(lambda point: forward(point)[0]))

    for alpha in [1.001, 1.2, 1.5, 1.9, 2.6]:
        at = np.array([0.1, 0.3, -9, 0.2, -np.inf, alpha])
        first, second, *pushed = derivatives(at)
        ahead, behind = (derivatives(at + h * direction)[0] for h in (1e-6, -1e-6))
        assert_allclose(second, (ahead - behind) / 2e-6, atol=1e-7, equal_nan=False)
        assert_allclose(jax_hessian(at) @ direction, second, atol=1e-9)
        assert_allclose(pushed, first @ direction)


def test_hessian_in_a_compiled_graph(mode):
    x = pt.dvector(shape=(3,))
    curvature = hessian((sparsemax(x) ** 2).sum() / 2, x).eval({x: [0.9, 0.6, -1]}, mode=mode)
    assert_allclose(curvature, [[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 0]])


def test_float32_is_kept_on_any_axis(kernels, mode):
    x = pt.ftensor3()
    values = np.random.default_rng(5).normal(size=(2, 3, 4)).astype("float32")
    alpha = np.array([1.2, 1.5, 2, 3])
    results = [sparsemax(x, axis=1), entmax(x, alpha, axis=-2)]
    gradient = pt.grad(sum((p * np.arange(3, dtype="float32")[:, None]).sum() for p in results), x)
    outputs = pytensor.function([x], [*results, gradient], mode=mode)(values)
    assert [output.dtype for output in outputs] == ["float32"] * 3

    rows = values.swapaxes(1, 2).reshape(8, 3)
    plain, general = kernels(rows), kernels(rows, np.tile(alpha, 2))
    for output, expected in zip(
        outputs, [plain[0], general[0], plain[1] + general[1]], strict=True
    ):
        assert_allclose(np.asarray(output).swapaxes(1, 2).reshape(8, 3), expected, atol=2e-6)


@pytest.mark.parametrize(
    "x",
    [
        [[1, 2], [3, 3]],
        np.array([[False, True], [True, True]]),
        pd.DataFrame({"a": [1, 3], "b": [2.0, 3.0]}),
        np.array([[1.0, 9, 3], [2, 9, 3]]).T[::2],
    ],
    ids=["list", "bool", "frame", "view"],
)
def test_data_as_users_hold_it(x):
    for p in sparsemax(x), entmax(x, 3):
        assert p.dtype == "float64"
        assert_allclose(p.eval(mode=PLAIN), [[0, 1], [0.5, 0.5]])


@pytest.mark.parametrize("keepdims", [False, True])
def test_alpha_by_row_along_the_first_axis(kernels, keepdims):
    x = np.random.default_rng(6).normal(size=(3, 3, 3))
    alpha = np.linspace(1, 3, 9)
    p = entmax(x, alpha.reshape((1,) * keepdims + (3, 3)), axis=0).eval(mode=PLAIN)
    assert_allclose(p.reshape(3, 9).T, kernels(x.reshape(3, 9).T, alpha)[0])


def test_vectorizing_keeps_one_kernel_call(kernels):
    x, alpha = pt.dvector(), pt.dscalar()
    p = entmax(x, alpha)
    outputs = [sparsemax(x), p, *pt.grad(p @ np.arange(4.0), [x, alpha])]
    rows, alphas = np.random.default_rng(7).normal(size=(3, 4)), np.array([1.0, 1.5, 2.5])
    for scores in rows, rows[0]:
        batched = vectorize_graph(outputs, {x: pt.constant(scores), alpha: pt.constant(alphas)})
        assert all(isinstance(output.owner.op, KernelOp) for output in batched[:2])
        expected = [sorted_sparsemax(scores), *kernels(np.broadcast_to(scores, (3, 4)), alphas)]
        for result, value in zip(
            pytensor.function([], batched, mode=PLAIN)(), expected, strict=True
        ):
            assert_allclose(result, value, atol=1e-14)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: entmax([0, 1], 0.5), ValueError, "at least 1, got 0.5"),
        (lambda: entmax([0, 1], 0), ValueError, "at least 1, got 0"),
        (lambda: entmax([[0, 1]] * 2, [1.5, np.nan]), ValueError, "got nan"),
        (lambda: entmax([0, 1], np.inf), ValueError, "must be finite"),
        (lambda: entmax([0, 1], [1.5, 2]), ValueError, "one value for each row"),
        (lambda: entmax(np.eye(3), [1.5, 2]), ValueError, "one value for each row"),
        (lambda: sparsemax(1.0), ValueError, "got a scalar"),
        (lambda: sparsemax([0, 1], axis=1), ValueError, "axis 1 is out of bounds"),
        (lambda: sparsemax([1j, 0]), TypeError, "must be real"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_kernels_refuse_shapes_that_disagree_at_run_time():
    p = pt.dmatrix()
    with pytest.raises(ValueError, match="shape of x"):
        SparsemaxPullback()(p, np.ones((2, 2))).eval({p: np.eye(3)}, mode=PLAIN)
    with pytest.raises(ValueError, match="one value for each row"):
        EntmaxPullback()(p, np.ones((2, 1)), p)[0].eval({p: np.eye(3)}, mode=PLAIN)


def test_weights_of_a_stock_mixture_have_finite_gradients(mode):
    with pm.Model() as model:
        w = sparsemax(pm.Flat("logits", shape=3))
        pm.Mixture("y", w, pm.Normal.dist([1, 0, 3]), observed=1.0)
    gradient = model.compile_dlogp(mode=mode)({"logits": np.array([-2, 0.25, 0.75])})
    half_gap = (2.396084 - 0.534639) / 2
    assert_allclose(gradient, [0, half_gap, -half_gap], rtol=1e-6)


@pytest.mark.slow
def test_nuts_recovers_alpha():
    scores = np.random.default_rng(8).normal(size=(100, 4))
    noise = np.random.default_rng(9).normal(0, 0.05, size=scores.shape)
    with pm.Model():
        alpha = pm.Deterministic("alpha", 1 + pm.Exponential("excess", 1))
        observed = entmax(scores, 1.6).eval(mode=PLAIN) + noise
        pm.Normal("y", entmax(scores, alpha), 0.05, observed=observed)
        idata = pm.sample(300, tune=300, chains=1, random_seed=1, progressbar=False)
    draws = idata.posterior["alpha"]
    assert abs(draws.mean() - 1.6) < 4 * draws.std() < 0.15
