"""The largest inputs that are accepted."""

# Row numbers are 32-bit integers.
MAX_ROWS = 1_000_000_000
MAX_COLUMNS = 1_000_000
MAX_CLASSES = 4096
# Per column. Codes are exact in float32 up to 2**24.
MAX_CATEGORIES = 1_000_000
MAX_MEMBERS = 100_000
MAX_MODEL_BYTES = 10**12
# A model file's `model.json`, which holds names and labels. Parsed, it takes many times as much.
MAX_DESCRIPTION_BYTES = 10**9
