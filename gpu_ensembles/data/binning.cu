// How one byte column is made; see Variant in bin_edges.py.
struct Recipe {
    i64 source, table_start, table_length, missing_bin, first_bin, is_lookup;
};

// A thread for each byte of the output, so that the writes coalesce.
extern "C" __global__ void bin_values(
    i64 n_rows, i64 n_columns, const real* __restrict__ values, i64 row_step, i64 source_step,
    const Recipe* __restrict__ recipes, const double* __restrict__ tables, u8* __restrict__ bins) {
    FOR_EACH_CELL(cell, n_rows * n_columns) {
        const i64 row = cell / n_columns;
        const Recipe recipe = recipes[cell - row * n_columns];
        const double value = widened(values[row * row_step + recipe.source * source_step]);
        const double* table = tables + recipe.table_start;
        int bin = recipe.missing_bin;
        if (recipe.is_lookup) {
            if (value >= 0 && value < recipe.table_length) bin = (int)table[(int)value];
        } else if (value == value) {
            int place = 0;
            for (int length = recipe.table_length; length > 0; length /= 2) {
                const int half = (length + 1) / 2;
                if (table[place + half - 1] < value) place += half;
            }
            bin = recipe.first_bin + place;
        }
        bins[cell] = bin;
    }
}
