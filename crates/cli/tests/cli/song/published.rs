//! The study's artefacts with their real depths, names and layouts, and random weights of a tiny width.

use dissensus::lens::{Lens, Precision};
use dissensus::tch::{self, Kind, Tensor};
use serde_json::{Value, json};

use crate::{Scratch, in_checkout};

const WIDTH: i64 = 8;
/// Every run of other characters is one token, which keeps the works short.
const CHARACTERS: &str = "是否之不天下民法。？";
const SPECIAL: [&str; 8] = [
    "<bos>",
    "<unk>",
    "<start_of_turn>",
    "<end_of_turn>",
    "<|im_start|>",
    "<|im_end|>",
    "<think>",
    "</think>",
];
/// These occur in no text. They keep sampled text from meeting a special token, and so ending, at once.
const FILLER: std::ops::Range<char> = '\u{410}'..'\u{450}';
const VOCABULARY: i64 = 84;

type Tensors = Vec<(String, Tensor)>;

fn random(shapes: &[(&str, &[i64])], prefix: &str, kind: Kind) -> Tensors {
    let tensor = |shape| (Tensor::randn(shape, tch::kind::FLOAT_CPU) * 0.3).to_kind(kind);
    shapes.iter().map(|(name, shape)| (format!("{prefix}{name}"), tensor(*shape))).collect()
}

fn save(scratch: &Scratch, file: &str, tensors: &[(String, Tensor)]) {
    scratch.write(file, "");
    Tensor::write_safetensors(tensors, scratch.path(file)).unwrap();
}

pub(super) fn write_all(scratch: &Scratch) {
    tch::manual_seed(0);
    let sizes = json!({
        "hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 1, "num_key_value_heads": 1,
        "head_dim": WIDTH, "vocab_size": VOCABULARY, "max_position_embeddings": 512,
    });
    let (mut gemma, mut qwen) = (sizes.clone(), sizes);
    (gemma["model_type"], gemma["num_hidden_layers"], gemma["sliding_window"]) =
        (json!("gemma3_text"), json!(62), json!(32));
    (qwen["model_type"], qwen["num_hidden_layers"]) = (json!("qwen3"), json!(40));
    model(
        scratch,
        "google/gemma-3-27b-it",
        "gemma3",
        json!({"model_type": "gemma3", "text_config": gemma}),
        62,
    );
    model(scratch, "Qwen/Qwen3-14B", "qwen3", qwen, 40);

    for layer in 0..62 {
        for (name, features) in [("16k", 16), ("262k", 32)] {
            let folder =
                format!("hub/google/gemma-scope-2-27b-it/transcoder_all/layer_{layer}_width_{name}_l0_small");
            let (each, all): (&[i64], &[i64]) = (&[features], &[WIDTH]);
            let shapes = [
                ("w_enc", &[WIDTH, features][..]),
                ("b_enc", each),
                ("threshold", each),
                ("w_dec", &[features, WIDTH]),
                ("b_dec", all),
            ];
            save(scratch, &format!("{folder}/params.safetensors"), &random(&shapes, "", Kind::Float));
            let config = json!({
                "architecture": "jump_relu", "model_name": "google/gemma-3-27b-it", "affine_connection": false, "l0": 14,
                "hf_hook_point_in": format!("model.layers.{layer}.pre_feedforward_layernorm.output"),
                "hf_hook_point_out": format!("model.layers.{layer}.post_feedforward_layernorm.output"),
            });
            scratch.write(&format!("{folder}/config.json"), config.to_string());
        }
    }
    let set = "hub/mwhanna/qwen3-14b-transcoders-lowl0";
    let config = "model_name: Qwen/Qwen3-14B\nmodel_kind: transcoder_set\nfeature_input_hook: mlp.hook_in\nfeature_output_hook: mlp.hook_out\n";
    scratch.write(&format!("{set}/config.yaml"), config);
    for layer in 0..40 {
        let shapes =
            [("W_enc", &[24, WIDTH][..]), ("W_dec", &[24, WIDTH]), ("b_enc", &[24]), ("b_dec", &[WIDTH])];
        save(scratch, &format!("{set}/layer_{layer}.safetensors"), &random(&shapes, "", Kind::BFloat16));
    }

    let lens = |folder: &str, stem: &str| {
        format!("hub/neuronpedia/jacobian-lens/{folder}/jlens/Salesforce-wikitext/{stem}_jacobian_lens.pt")
    };
    // This one was written by torch.save.
    let deep = std::fs::read(in_checkout("fixtures/lenses/files/deep.pt")).unwrap();
    scratch.write(&lens("gemma-3-27b-it", "gemma-3-27b-it"), deep);
    let matrices: Tensors = (0..39)
        .flat_map(|layer| random(&[(&layer.to_string(), &[WIDTH, WIDTH])], "J.", Kind::Float))
        .collect();
    save(scratch, "qwen.safetensors", &matrices);
    let qwen = Lens::read(&scratch.path("qwen.safetensors")).unwrap();
    qwen.save(&scratch.path(&lens("qwen3-14b", "Qwen3-14B")), Precision::F16).unwrap();
}

/// In two shards of bf16, with the chat template of a tiny fixture of its family.
fn model(scratch: &Scratch, id: &str, family: &str, config: Value, blocks: usize) {
    let (is_gemma, path) = (family == "gemma3", |file: &str| format!("hub/{id}/{file}"));
    let (prefix, square, line): (_, &[i64], &[i64]) =
        (if is_gemma { "language_model.model." } else { "model." }, &[WIDTH, WIDTH], &[WIDTH]);
    let mut tensors = random(
        &[("embed_tokens.weight", &[VOCABULARY, WIDTH]), ("norm.weight", line)],
        prefix,
        Kind::BFloat16,
    );
    tensors.extend(
        random(&[("lm_head.weight", &[VOCABULARY, WIDTH])], "", Kind::BFloat16)
            .into_iter()
            .filter(|_| !is_gemma),
    );
    let maps = [
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.o_proj",
        "mlp.gate_proj",
        "mlp.up_proj",
        "mlp.down_proj",
    ];
    let norms = [
        "input_layernorm",
        "post_attention_layernorm",
        "self_attn.q_norm",
        "self_attn.k_norm",
        "pre_feedforward_layernorm",
        "post_feedforward_layernorm",
    ];
    let parts = maps
        .map(|name| (name, square))
        .into_iter()
        .chain(norms[..if is_gemma { 6 } else { 4 }].iter().map(|&name| (name, line)));
    for (block, (name, shape)) in (0..blocks).flat_map(|block| parts.clone().map(move |part| (block, part))) {
        tensors.extend(random(&[(&format!("layers.{block}.{name}.weight"), shape)], prefix, Kind::BFloat16));
    }
    let mut index = json!({"weight_map": {}});
    for (shard, tensors) in (1..).zip(tensors.chunks(tensors.len().div_ceil(2))) {
        let file = format!("model-0000{shard}-of-00002.safetensors");
        save(scratch, &path(&file), tensors);
        tensors.iter().for_each(|(name, _)| index["weight_map"][name] = json!(file));
    }
    scratch.write(&path("model.safetensors.index.json"), index.to_string());
    scratch.write(&path("config.json"), config.to_string());

    let template = if is_gemma { "tokenizer_config.json" } else { "chat_template.jinja" };
    scratch.write(&path(template), scratch.read(&format!("chat/{family}/{template}")));
    let mut tokenizer: Value =
        serde_json::from_str(&scratch.read(&format!("chat/{family}/tokenizer.json"))).unwrap();
    let tokens =
        SPECIAL.map(String::from).into_iter().chain(CHARACTERS.chars().chain(FILLER).map(String::from));
    let vocabulary: serde_json::Map<String, Value> = tokens.zip((0..).map(Value::from)).collect();
    for added in tokenizer["added_tokens"].as_array_mut().unwrap() {
        added["id"] = vocabulary[added["content"].as_str().unwrap()].clone();
    }
    tokenizer["model"] =
        json!({"type": "BPE", "unk_token": "<unk>", "fuse_unk": true, "vocab": vocabulary, "merges": []});
    (tokenizer["pre_tokenizer"], tokenizer["decoder"]) = (Value::Null, json!({"type": "Fuse"}));
    scratch.write(&path("tokenizer.json"), tokenizer.to_string());
}
