//! What would cross between a GPU and its host, counted with no GPU.
//!
//! `build.rs` has the linker route the calls into libtorch that read a tensor, that must wait for its values, or that map
//! one from a file, through this file. So no code can pass the count by.
#![allow(unsafe_code, reason = "stand-ins for functions of libtorch")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use dissensus_dict::{Dictionary, Parameters, Sites, Sparsity};
use dissensus_lens::{Fit, Lens, Precision, Reader};
use dissensus_model::{Error, Example, Model, Sampling, Site};
use dissensus_pipeline::ModelSource;
use dissensus_study::StateSource;
use dissensus_tensor::tch::Tensor;

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    bytes: usize,
    waits: usize,
    loads: usize,
}

thread_local!(static COUNT: Cell<Count> = Cell::default());

type Handle = *mut c_void;

macro_rules! counted {
    ($($name:literal as $wrap:ident($($argument:ident: $kind:ty),*) -> $result:ty = [$bytes:expr, $waits:expr, $loads:expr];)*) => {$(
        #[unsafe(export_name = concat!("__wrap_", $name))]
        unsafe extern "C" fn $wrap($($argument: $kind),*) -> $result {
            unsafe extern "C" {
                #[link_name = concat!("__real_", $name)]
                fn real($($argument: $kind),*) -> $result;
            }
            let Count { bytes, waits, loads } = COUNT.get();
            COUNT.set(Count { bytes: bytes + $bytes, waits: waits + $waits, loads: loads + $loads });
            // SAFETY: the arguments are the caller's own, and the type is that of torch-sys.
            unsafe { real($($argument),*) }
        }
    )*};
}

counted! {
    "at_copy_data" as copy(x: Handle, to: Handle, count: usize, size: usize) -> () = [count * size, 1, 0];
    "at_double_value_at_indexes" as double(x: Handle, at: Handle, axes: c_int) -> f64 = [8, 1, 0];
    "at_int64_value_at_indexes" as integer(x: Handle, at: Handle, axes: c_int) -> i64 = [8, 1, 0];
    "atg_nonzero" as nonzero(out: Handle, x: Handle) -> () = [0, 1, 0];
    "atg_bincount" as bincount(out: Handle, x: Handle, weights: Handle, least: i64) -> () = [0, 1, 0];
    "atg_masked_select" as masked(out: Handle, x: Handle, mask: Handle) -> () = [0, 1, 0];
    "at_tensor_of_blob" as map(data: Handle, sizes: Handle, axes: usize, strides: Handle, count: usize, kind: c_int, device: c_int) -> Handle = [0, 0, 1];
}

fn count<T>(work: impl FnOnce() -> T) -> Count {
    COUNT.take();
    work();
    COUNT.take()
}

const WIDTH: usize = 24;
/// In thousands of tokens.
const TEXT: usize = 16;

/// With a GPU's batches, and its weights loaded.
fn model() -> Model {
    let model = crate::model("chat/qwen3").with_batch_tokens(8_192);
    assert!(count(|| model.run(&[[1]]).read([Site::Logits]).forward().unwrap()).loads > 20);
    model
}

/// Prompts of 125 tokens.
fn text() -> Vec<Example> {
    (0..8 * TEXT as u32)
        .map(|n| Example {
            ids: (0..125).map(|at| (n + at * at) % 200).collect(),
            positions: (0..125).collect(),
        })
        .collect()
}

#[test]
fn a_reading_sends_only_its_means_and_waits_twice_for_each_site_of_a_batch() {
    let model = model();
    let run = model.capture(text()).read((0..3).map(Site::output_of)).mean();
    let found = count(|| run.for_each_site(|rows| rows.each_on_host(|_, _| Ok::<_, Error>(()))).unwrap());
    assert!((0..100).contains(&(found.bytes - 3 * 8 * TEXT * WIDTH * 4)), "{found:?}");
    assert_eq!((found.waits, found.loads), (2 * 3 * 2, 0));
}

#[test]
fn a_dictionary_sends_its_features_and_no_state_of_a_token() {
    let (model, site) = (model(), Site::output_of(1));
    let waves = || Tensor::arange(64 * WIDTH as i64, crate::place::floats()).square().sin().view([64, -1]);
    let [encoder_bias, decoder_bias] =
        [64, WIDTH as i64].map(|size| Tensor::zeros(size, crate::place::floats()));
    let parameters = Parameters {
        encoder: waves(),
        decoder: waves(),
        encoder_bias,
        decoder_bias,
        sparsity: Sparsity::TopK(2),
    };
    let mut dictionary = Dictionary::new(parameters).unwrap();
    dictionary.card.sites = Ok(Sites { input: site, output: site });
    let found = count(|| {
        dissensus_dict::read(&model, &[&dictionary], &text(), |_| Ok::<_, dissensus_dict::Error>(())).unwrap()
    });
    // For each token its two features, where they start, and two sums of squares; and for each prompt two means.
    assert!(found.bytes / TEXT < 1_000 * (2 * 12 + 8 + 2 * 4) + 8 * 2 * WIDTH * 4 + 100, "{found:?}");
    assert!(found.waits <= 3 * TEXT && found.loads == 0, "{found:?}");
}

#[test]
fn a_lens_loads_each_matrix_once_and_sends_a_distribution_for_each_group() {
    let (model, folder) = (model(), tempfile::tempdir().unwrap());
    let file = folder.path().join("lens.safetensors");
    Fit::default()
        .run(&model, &[&text()[0].ids[..20]], None, |_| {})
        .unwrap()
        .save(&file, Precision::F32)
        .unwrap();
    let lens = Lens::read(&file).unwrap();
    let reader = Reader::new(&model, &lens).unwrap();
    let found = count(|| [(); 2].map(|()| reader.mean_distributions(&[text()]).unwrap()));
    assert!(found.loads == 2 && found.waits <= 2 * 2 * TEXT, "{found:?}");
    assert!(found.bytes < 2 * 2 * 3 * (model.config().vocabulary() * 4 + 100), "{found:?}");
}

#[test]
fn a_new_token_waits_twice() {
    let model = model();
    let found = count(|| model.generate(&[[5, 8]], Sampling::greedy(10), |_| false).unwrap());
    assert_eq!((found.waits, found.bytes, found.loads), (2 * 10, 12 * 10, 0));
}

#[test]
fn tight_memory_shrinks_batches_and_one_long_prompt_costs_only_the_blocks_that_it_displaces() {
    let model = model().with_batch_tokens(125);
    let run = |model: &Model, examples: Vec<Example>| {
        count(|| {
            model
                .capture(examples)
                .read([Site::output_of(2)])
                .mean()
                .for_each_site(|_| Ok::<_, Error>(()))
                .unwrap()
        })
    };
    let enough = model.memory_needs(200).resident;
    let model = model.with_memory(enough);
    // These share so much that a batch would outgrow its size to hold them together.
    let long = |length: u32, last: u32| {
        Example::last((0..length).map(|at| if at < 100 { 7 } else { last }).collect())
    };
    assert_eq!(run(&model, (0..8).map(|last| long(190, last)).collect()).loads, 0);

    let (model, all) =
        (model.with_memory(enough - 1), run(&crate::model("chat/qwen3"), vec![long(2, 0)]).loads);
    let again = run(&model, vec![long(200, 0)]).loads;
    assert!(again > 0 && again <= 2 * all / 3, "{again} of {all}");
}

#[test]
fn a_streamed_model_is_given_many_passages_for_each_reading_of_its_weights() {
    let held = crate::model("chat/qwen3");
    let streamed = crate::model("chat/qwen3").with_memory(held.memory_needs(0).resident - 1);
    let [few, many] = [&held, &streamed].map(|model| ModelSource::new(model).unwrap().passages_per_step());
    assert!(streamed.streams() && many == 1_024 && many > few);
}
