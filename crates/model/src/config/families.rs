//! From each family's `config.json`, and the defaults that it leaves out, to one [`Config`].

use super::fields::Fields;
use super::rope::refuse_partial;
use super::{Activation, Config, Family, NormKind, Rope};
use crate::Error;

const MAX_BLOCKS: usize = 1_024;

pub(super) fn parse(root: Fields<'_>) -> Result<Config, Error> {
    if root.get("quantization_config").is_some() {
        return Err(root.refuse("quantization_config", "absent: use the model's unquantised weights"));
    }
    let (config, fields) = match root.text("model_type", None)? {
        "gemma3" => {
            let text = root.child("text_config").ok_or_else(|| root.refuse("text_config", "an object"))?;
            (gemma3(text)?, text)
        }
        "gemma3_text" => (gemma3(root)?, root),
        "gemma2" => (gemma2(root)?, root),
        "qwen3" => (qwen3(root)?, root),
        "qwen2" => (qwen2(root)?, root),
        "llama" => (llama(root)?, root),
        "smollm3" => (smollm3(root)?, root),
        "gpt2" => return gpt2(root),
        other => return Err(Error::UnknownFamily { file: root.file.to_owned(), found: other.to_owned() }),
    };
    if !config.heads.is_multiple_of(config.kv_heads) {
        return Err(fields.refuse("num_key_value_heads", "a divisor of num_attention_heads"));
    }
    if config.head_width == 0
        || !config.head_width.is_multiple_of(2)
        || config.heads * config.head_width > 1 << 26
    {
        return Err(fields.refuse("head_dim", "an even number that fits the heads"));
    }
    Ok(config)
}

/// What a family assumes where its config is silent.
struct Defaults {
    heads: usize,
    kv_heads: Option<usize>,
    head_width: Option<usize>,
    vocabulary: usize,
    context: usize,
    rope_base: f64,
}

/// The rotary, gated decoder that every family but GPT-2 starts from.
fn rotary(fields: Fields<'_>, family: Family, defaults: Defaults) -> Result<Config, Error> {
    refuse_partial(fields)?;
    let (width, heads) =
        (fields.size("hidden_size", None)?, fields.size("num_attention_heads", defaults.heads)?);
    let head_width = fields.size("head_dim", defaults.head_width.unwrap_or(width / heads))?;
    let attention_bias = fields.flag("attention_bias", false)?;
    Ok(Config {
        family,
        width,
        mlp_width: fields.size("intermediate_size", None)?,
        heads,
        kv_heads: fields.size("num_key_value_heads", defaults.kv_heads.unwrap_or(heads))?,
        head_width,
        vocabulary: fields.size("vocab_size", defaults.vocabulary)?,
        context: fields.size("max_position_embeddings", defaults.context)?,
        norm: NormKind::Rms,
        norm_epsilon: fields.number("rms_norm_eps", 1e-6)?,
        output_norms: false,
        query_key_norms: false,
        activation: activation(fields, "hidden_act", "silu")?,
        qkv_bias: attention_bias,
        out_bias: attention_bias,
        mlp_bias: false,
        scales_embedding: false,
        tied_head: fields.flag("tie_word_embeddings", false)?,
        attention_scale: (head_width as f64).powf(-0.5),
        attention_cap: None,
        logit_cap: None,
        windows: vec![None; blocks(fields, "num_hidden_layers", None)?],
        ropes: Some(
            [Rope::parse(rope_parameters(fields), fields.number("rope_theta", defaults.rope_base)?)?; 2],
        ),
        without_rope: Vec::new(),
    })
}

fn llama(fields: Fields<'_>) -> Result<Config, Error> {
    let defaults = Defaults {
        heads: 32,
        kv_heads: None,
        head_width: None,
        vocabulary: 32_000,
        context: 2_048,
        rope_base: 1e4,
    };
    Ok(Config { mlp_bias: fields.flag("mlp_bias", false)?, ..rotary(fields, Family::Llama, defaults)? })
}

fn smollm3(fields: Fields<'_>) -> Result<Config, Error> {
    let kv_heads = (!fields.is_null("num_key_value_heads")).then_some(4);
    let defaults = Defaults {
        heads: 16,
        kv_heads,
        head_width: None,
        vocabulary: 128_256,
        context: 32_768,
        rope_base: 2e6,
    };
    let base = rotary(fields, Family::SmolLm3, defaults)?;
    let (interval, mut without_rope) = (fields.size("no_rope_layer_interval", 4)?, Vec::new());
    for block in 0..base.blocks() {
        // Despite its name, the list has 1 for a block that does turn.
        match fields.get("no_rope_layers").map(|turns| turns[block].as_u64()) {
            None => without_rope.extend((block + 1).is_multiple_of(interval).then_some(block)),
            Some(Some(turns)) => without_rope.extend((turns == 0).then_some(block)),
            Some(None) => return Err(fields.refuse("no_rope_layers", "0 or 1 for each block")),
        }
    }
    let slides = fields.flag("use_sliding_window", false)? && fields.get("sliding_window").is_some();
    Ok(Config {
        mlp_bias: fields.flag("mlp_bias", false)?,
        tied_head: fields.flag("tie_word_embeddings", true)?,
        windows: windows(fields, base.blocks(), |block| slides && without_rope.contains(&block))?,
        without_rope,
        ..base
    })
}

fn qwen(fields: Fields<'_>, family: Family, head_width: Option<usize>) -> Result<Config, Error> {
    let defaults = Defaults {
        heads: 32,
        kv_heads: None,
        head_width,
        vocabulary: 151_936,
        context: 32_768,
        rope_base: 1e4,
    };
    let mut config = rotary(fields, family, defaults)?;
    if fields.flag("use_sliding_window", false)? {
        let full = fields.get("max_window_layers").and_then(|count| count.as_u64()).unwrap_or(28);
        config.windows = windows(fields, config.blocks(), |block| block as u64 >= full)?;
    }
    Ok(config)
}

fn qwen2(fields: Fields<'_>) -> Result<Config, Error> {
    Ok(Config { qkv_bias: true, out_bias: false, ..qwen(fields, Family::Qwen2, None)? })
}

fn qwen3(fields: Fields<'_>) -> Result<Config, Error> {
    Ok(Config { query_key_norms: true, ..qwen(fields, Family::Qwen3, Some(128))? })
}

/// Every `period`-th block sees the whole prompt, and the others a window.
fn gemma(
    fields: Fields<'_>,
    family: Family,
    [vocabulary, context, period]: [usize; 3],
) -> Result<Config, Error> {
    if fields.flag("use_bidirectional_attention", false)? {
        return Err(fields.refuse("use_bidirectional_attention", "false: only causal models are supported"));
    }
    let base = rotary(
        fields,
        family,
        Defaults { heads: 8, kv_heads: Some(4), head_width: Some(256), vocabulary, context, rope_base: 1e4 },
    )?;
    Ok(Config {
        norm: NormKind::OffsetRms,
        output_norms: true,
        activation: activation(fields, "hidden_activation", "gelu_pytorch_tanh")?,
        scales_embedding: true,
        tied_head: fields.flag("tie_word_embeddings", true)?,
        attention_scale: fields.number("query_pre_attn_scalar", 256.0)?.powf(-0.5),
        windows: windows(fields, base.blocks(), |block| !(block + 1).is_multiple_of(period))?,
        ..base
    })
}

fn gemma2(fields: Fields<'_>) -> Result<Config, Error> {
    let cap = |key, default| (!fields.is_null(key)).then(|| fields.number(key, default)).transpose();
    Ok(Config {
        attention_cap: cap("attn_logit_softcapping", 50.0)?,
        logit_cap: cap("final_logit_softcapping", 30.0)?,
        ..gemma(fields, Family::Gemma2, [256_000, 8_192, 2])?
    })
}

fn gemma3(fields: Fields<'_>) -> Result<Config, Error> {
    // Transformers applies these in some of its Gemma-3 classes and not in others.
    if let Some(key) = ["attn_logit_softcapping", "final_logit_softcapping"]
        .into_iter()
        .find(|key| fields.get(key).is_some())
    {
        return Err(fields.refuse(key, "null in a Gemma-3 model"));
    }
    let period = fields.size("sliding_window_pattern", fields.size("_sliding_window_pattern", 6)?)?;
    let by_kind = |kind| fields.child("rope_parameters").and_then(|parameters| parameters.child(kind));
    let global = by_kind("full_attention");
    let global_base = global.unwrap_or(fields).number("rope_theta", fields.number("rope_theta", 1e6)?)?;
    let ropes = [
        Rope::parse(fields.child("rope_scaling").or(global).or(rope_parameters(fields)), global_base)?,
        Rope::parse(by_kind("sliding_attention"), fields.number("rope_local_base_freq", 1e4)?)?,
    ];
    Ok(Config {
        query_key_norms: true,
        ropes: Some(ropes),
        ..gemma(fields, Family::Gemma3, [262_208, 131_072, period])?
    })
}

fn gpt2(fields: Fields<'_>) -> Result<Config, Error> {
    for key in ["scale_attn_by_inverse_layer_idx", "add_cross_attention"] {
        if fields.flag(key, false)? {
            return Err(fields.refuse(key, "false: that variant of GPT-2 is not implemented"));
        }
    }
    let (width, heads) = (fields.size("n_embd", 768)?, fields.size("n_head", 12)?);
    if !width.is_multiple_of(heads) {
        return Err(fields.refuse("n_head", "a divisor of n_embd"));
    }
    Ok(Config {
        family: Family::Gpt2,
        width,
        mlp_width: fields.size("n_inner", 4 * width)?,
        heads,
        kv_heads: heads,
        head_width: width / heads,
        vocabulary: fields.size("vocab_size", 50_257)?,
        context: fields.size("n_positions", 1_024)?,
        norm: NormKind::Layer,
        norm_epsilon: fields.number("layer_norm_epsilon", 1e-5)?,
        output_norms: false,
        query_key_norms: false,
        activation: activation(fields, "activation_function", "gelu_new")?,
        qkv_bias: true,
        out_bias: true,
        mlp_bias: true,
        scales_embedding: false,
        tied_head: fields.flag("tie_word_embeddings", true)?,
        attention_scale: if fields.flag("scale_attn_weights", true)? {
            ((width / heads) as f64).powf(-0.5)
        } else {
            1.0
        },
        attention_cap: None,
        logit_cap: None,
        windows: vec![None; blocks(fields, "n_layer", Some(12))?],
        ropes: None,
        without_rope: Vec::new(),
    })
}

fn rope_parameters(fields: Fields<'_>) -> Option<Fields<'_>> {
    fields.child("rope_scaling").or(fields.child("rope_parameters"))
}

fn blocks(fields: Fields<'_>, key: &str, default: Option<usize>) -> Result<usize, Error> {
    Some(fields.size(key, default)?)
        .filter(|&blocks| blocks <= MAX_BLOCKS)
        .ok_or_else(|| fields.refuse(key, &format!("at most {MAX_BLOCKS}")))
}

fn activation<'a>(fields: Fields<'a>, key: &str, default: &'a str) -> Result<Activation, Error> {
    match fields.text(key, default)? {
        "silu" | "swish" => Ok(Activation::Silu),
        "gelu" => Ok(Activation::Gelu),
        "gelu_new" | "gelu_pytorch_tanh" => Ok(Activation::GeluTanh),
        _ => Err(fields.refuse(key, "silu, gelu, gelu_new or gelu_pytorch_tanh")),
    }
}

/// `layer_types` says which blocks slide; where it is absent, the family's rule does.
fn windows(
    fields: Fields<'_>,
    blocks: usize,
    slides: impl Fn(usize) -> bool,
) -> Result<Vec<Option<usize>>, Error> {
    let window =
        (!fields.is_null("sliding_window")).then(|| fields.size("sliding_window", 4_096)).transpose()?;
    let window_of = |block: usize| match fields.get("layer_types").map(|types| types[block].as_str()) {
        None => Ok(window.filter(|_| slides(block))),
        Some(Some("sliding_attention")) if window.is_some() => Ok(window),
        Some(Some("full_attention")) => Ok(None),
        Some(_) => Err(fields
            .refuse("layer_types", "full_attention, or sliding_attention with a window, for each block")),
    };
    (0..blocks).map(window_of).collect()
}
