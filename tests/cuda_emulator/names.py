"""The part of CuPy that the stand-in offers. A test holds these names to the real package."""


def _words(text):
    return frozenset(text.split())


# Objects that CuPy takes from NumPy as they are.
SHARED = _words("""
    bool_ complex64 complex128 dtype e finfo float16 float32 float64 floating generic iinfo inf
    int8 int16 int32 int64 integer intp nan newaxis number pi signedinteger uint8 uint16 uint32
    uint64 unsignedinteger
""")
HOST_FUNCTIONS = _words("""
    can_cast isscalar issubdtype may_share_memory ndim promote_types result_type shape
    shares_memory size
""")
CREATORS = _words("arange empty eye identity linspace ones tri zeros")
FUNCTIONS = _words("""
    all allclose amax amin any append argmax argmin argpartition argsort argwhere around
    array_equal array_split ascontiguousarray asfortranarray atleast_1d atleast_2d average bincount
    broadcast_arrays broadcast_to clip column_stack compress concatenate copy copyto corrcoef
    count_nonzero cov cumprod cumsum diag diagonal diff digitize dot einsum empty_like expand_dims
    fill_diagonal flatnonzero flip full_like histogram hstack interp isclose isin isneginf isposinf
    lexsort max mean median meshgrid min moveaxis nan_to_num nanargmax nanargmin nanmax nanmean
    nanmedian nanmin nanstd nansum nanvar nonzero ones_like outer packbits pad partition percentile
    prod ptp put put_along_axis putmask quantile ravel repeat reshape roll round searchsorted
    setdiff1d sort split squeeze stack std sum swapaxes take take_along_axis tensordot tile trace
    transpose tril triu union1d unique unpackbits unravel_index var vstack where zeros_like
""")
LINALG = _words("cholesky det eigh eigvalsh inv lstsq norm pinv qr slogdet solve svd")
UFUNCS = _words("""
    abs absolute add arcsinh bitwise_and bitwise_or bitwise_xor ceil copysign cos divide divmod
    equal exp exp2 expm1 floor floor_divide fmax fmin frexp greater greater_equal hypot invert
    isfinite isinf isnan ldexp left_shift less less_equal log log10 log1p log2 logaddexp logical_and
    logical_not logical_or logical_xor matmul maximum minimum mod multiply negative nextafter
    not_equal positive power reciprocal remainder right_shift rint sign signbit sin sqrt square
    subtract tanh true_divide trunc
""")
UFUNC_METHODS = {
    "accumulate": _words("add multiply"),
    "at": _words("add maximum minimum"),
    "outer": UFUNCS - {"matmul"},
    "reduce": _words("add multiply"),
    "reduceat": _words("add"),
}
COMPARISONS = _words("equal greater greater_equal less less_equal max min not_equal searchsorted")
# Only recent releases of CuPy take int64 in ufunc.at().
ATOMIC_DTYPES = _words("float32 float64 int32 uint32 uint64")

ATTRIBUTES = _words("dtype itemsize nbytes ndim shape size strides")
VIEWS = _words("T mT")
FLAGS = _words("c_contiguous f_contiguous")
METHODS = _words("""
    all any argmax argmin argpartition argsort astype clip compress copy cumprod cumsum diagonal dot
    fill flatten max mean min nonzero partition prod put ravel repeat reshape round searchsorted
    sort squeeze std sum swapaxes take trace transpose var view
""")

# NumPy's keywords that CuPy lacks.
MISSING_KEYWORDS = _words("device initial like sorted stable where")
# How many leading arguments must be device arrays or scalars, where NumPy would take lists too.
ALL_OPERANDS = {"bincount": 2, "dot": 2, "isin": 2, "searchsorted": 2, "where": 3}
