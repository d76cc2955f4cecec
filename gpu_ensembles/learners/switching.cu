extern "C" __global__ void switch_labels(
    i64 n_members, i64 max_entries, const u64* __restrict__ keys, const i64* __restrict__ offsets,
    const i64* __restrict__ present, i64 n_present, i64 chance, u64* __restrict__ entries) {
    FOR_EACH_CELL(cell, n_members * max_entries) {
        const i64 member = cell / max_entries, index = offsets[member] + cell % max_entries;
        if (index >= offsets[member + 1]) continue;
        const u64 entry = entries[index], bits = random_bits(keys[member], row_of(entry));
        if ((i64)(bits >> 32) >= chance) continue;
        i64 other = present[below(bits << 32, n_present - 1)];
        if (other == class_of(entry)) other = present[n_present - 1];
        entries[index] = pack_entry(row_of(entry), weight_of(entry), (int)other);
    }
}
