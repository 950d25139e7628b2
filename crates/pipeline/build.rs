//! Links this package's executables to libtorch.

/// The calls into libtorch that `tests/sources/crossings.rs` counts.
const COUNTED: &str = "at_copy_data at_double_value_at_indexes at_int64_value_at_indexes atg_nonzero atg_bincount \
    atg_masked_select at_tensor_of_blob";

fn main() -> Result<(), dissensus_build::Error> {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        COUNTED.split(' ').for_each(|name| println!("cargo::rustc-link-arg-tests=-Wl,--wrap={name}"));
    }
    dissensus_build::link()
}
