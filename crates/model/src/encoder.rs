//! Sentence encoders, which find passages by their meaning. They have no hooks, and are never the model under study.

use std::path::PathBuf;

use dissensus_store::{HubOptions, Repository, public_name, remembered_sha256, sha256};
use dissensus_tensor::{Placement, linear};
use serde_json::Value;
use tch::{Kind, Tensor};
use tokenizers::{Tokenizer, TruncationParams};

use crate::Error;
use crate::checkpoint::{Checkpoint, Weights};
use crate::config::Fields;
use crate::error::read_json;

/// The tokens computed at once, padding included.
const BATCH_TOKENS: usize = 2_048;

/// A BERT model in the layout of Sentence Transformers (Reimers and Gurevych 2019), which gives each text a vector.
#[doc(alias = "embedding", alias = "sentence-transformers")]
pub struct SentenceEncoder {
    name: String,
    files: Vec<PathBuf>,
    tokenizer: Tokenizer,
    lowers_case: bool,
    pools_first_token: bool,
    placement: Placement,
    heads: i64,
    epsilon: f64,
    /// The rows of each token, and those of each position with the first segment's added.
    tables: [Tensor; 2],
    norm: Affine,
    blocks: Vec<Block>,
}

/// A weight and its bias.
type Affine = [Tensor; 2];

struct Block {
    query_key_value: Affine,
    attention_out: Affine,
    attention_norm: Affine,
    up: Affine,
    down: Affine,
    mlp_norm: Affine,
}

impl SentenceEncoder {
    /// Opens a Hub id or a folder. `auto` is bf16 wherever the device multiplies it natively, since vectors are only ranked.
    pub fn open(name: &str, hub: &HubOptions, placement: Placement) -> Result<Self, Error> {
        let repository = Repository::open(name, Some("config.json"), hub)?;
        let names = [
            "config.json",
            "modules.json",
            "sentence_bert_config.json",
            "1_Pooling/config.json",
            "tokenizer.json",
        ];
        let mut files: Vec<PathBuf> =
            names.iter().map(|name| repository.file(name)).collect::<Result<_, _>>()?;
        let json: Vec<Value> = files[..4].iter().map(|file| read_json(file)).collect::<Result<_, _>>()?;
        let [config, reading, pooling] = [0, 2, 3].map(|at| Fields::new(&files[at], &json[at]));
        for (key, known) in
            [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")]
        {
            if config.text(key, known)? != known {
                return Err(config.refuse(key, &format!("{known} in a sentence encoder")));
            }
        }
        for module in json[1].as_array().into_iter().flatten().map(|module| Fields::new(&files[1], module)) {
            let kind = module.text("type", None)?.rsplit('.').next();
            if !matches!(kind, Some("Transformer" | "Pooling" | "Normalize")) {
                return Err(module.refuse("type", "a Transformer, Pooling or Normalize module"));
            }
        }
        let pools_first_token = pools_first_token(pooling)?;

        let [width, inner, depth, heads, vocabulary, positions] = [
            "hidden_size",
            "intermediate_size",
            "num_hidden_layers",
            "num_attention_heads",
            "vocab_size",
            "max_position_embeddings",
        ]
        .map(|key| config.size(key, None).map(|size| size as i64));
        let (width, inner, heads, positions) = (width?, inner?, heads?, positions?);
        let (epsilon, segments) =
            (config.number("layer_norm_eps", 1e-12)?, config.size("type_vocab_size", 2)? as i64);
        let max_length = reading.size("max_seq_length", positions as usize)?.min(positions as usize);
        let lowers_case = reading.flag("do_lower_case", false)?;
        let mut tokenizer = Tokenizer::from_file(&files[4])
            .map_err(|source| Error::Parse { file: files[4].clone(), source })?;
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::Tokenizer)?;

        let weights = Checkpoint::open(&repository, placement.for_weights(true))?;
        files.extend(weights.paths().map(PathBuf::from));
        let table =
            |name: &str, rows| weights.get(&format!("embeddings.{name}_embeddings.weight"), &[rows, width]);
        let places = table("position", positions)?.f_add(&table("token_type", segments)?.f_select(0, 0)?)?;
        Ok(Self {
            name: public_name(name),
            files,
            tokenizer,
            lowers_case,
            pools_first_token,
            placement: weights.placement(),
            heads,
            epsilon,
            tables: [table("word", vocabulary?)?, places],
            norm: affine(&weights, "embeddings.LayerNorm", &[width])?,
            blocks: (0..depth?)
                .map(|at| Block::load(&weights, at, width, inner))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Its Hub id, or the name of its folder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// It changes whenever the vectors would.
    pub fn fingerprint(&self) -> Result<String, Error> {
        let files: String =
            self.files.iter().map(|file| remembered_sha256(file)).collect::<Result<_, _>>()?;
        Ok(sha256(format!("{files} {} {}", self.placement.device_name(), self.placement.dtype).as_bytes()))
    }

    /// `[texts, width]` in f32, each row of length one. A text is read only as far as the encoder was trained to read.
    pub fn encode(&self, texts: &[&str]) -> Result<Tensor, Error> {
        let spelled =
            |text: &&str| if self.lowers_case { text.trim().to_lowercase() } else { text.trim().to_owned() };
        let texts: Vec<String> = texts.iter().map(spelled).collect();
        let tokens = self.tokenizer.encode_batch_fast(texts, true).map_err(Error::Tokenizer)?;
        // Texts of like length go together, so that little is padding.
        let mut order: Vec<usize> = (0..tokens.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(tokens[at].len()));
        let width = self.tables[0].size()[1];
        let mut vectors = Tensor::f_zeros([order.len() as i64, width], (Kind::Float, self.placement.device))?;
        let mut rest = &order[..];
        while let Some(&longest) = rest.first() {
            let length = tokens[longest].len().max(1);
            let (batch, others) = rest.split_at((BATCH_TOKENS / length).clamp(1, rest.len()));
            let padded = |&at: &usize| {
                tokens[at].get_ids().iter().map(|&id| i64::from(id)).chain(std::iter::repeat(-1)).take(length)
            };
            let ids = Tensor::f_from_slice(&batch.iter().flat_map(padded).collect::<Vec<_>>())?;
            let pooled =
                self.pooled(&ids.f_view([-1, length as i64])?.f_to_device(self.placement.device)?)?;
            let rows = dissensus_tensor::indices(batch.iter().copied(), self.placement.device)?;
            vectors = vectors.f_index_copy_(0, &rows, &pooled)?;
            rest = others;
        }
        Ok(vectors)
    }

    /// `ids` is `[texts, tokens]`, with −1 for padding.
    fn pooled(&self, ids: &Tensor) -> Result<Tensor, Error> {
        let ((texts, length), is_token) = (ids.size2()?, ids.f_ge(0)?);
        let apply = |x: &Tensor, [weight, bias]: &Affine| linear(x, weight, Some(bias));
        let norm = |x: Tensor, [gain, bias]: &Affine| {
            x.f_layer_norm(gain.size(), Some(gain), Some(bias), self.epsilon, false)
        };
        let words = Tensor::f_embedding(&self.tables[0], &ids.f_clamp_min(0)?, -1, false, false)?;
        let mut x = norm(words.f_add(&self.tables[1].f_narrow(0, 0, length)?)?.f_flatten(0, 1)?, &self.norm)?;
        let is_seen = is_token.f_view([texts, 1, 1, length])?;
        for block in &self.blocks {
            let all = apply(&x, &block.query_key_value)?.f_view([texts, length, 3, self.heads, -1])?;
            let [query, key, value] = [0, 1, 2].map(|part| all.f_select(2, part)?.f_transpose(1, 2));
            let mixed = Tensor::f_scaled_dot_product_attention(
                &query?,
                &key?,
                &value?,
                Some(&is_seen),
                0.0,
                false,
                None,
                false,
            )?;
            let mixed = mixed.f_transpose(1, 2)?.f_reshape([texts * length, -1])?;
            x = norm(apply(&mixed, &block.attention_out)?.f_add_(&x)?, &block.attention_norm)?;
            let neurons = apply(&x, &block.up)?.f_gelu_("none")?;
            x = norm(apply(&neurons, &block.down)?.f_add_(&x)?, &block.mlp_norm)?;
        }
        let x = x.f_view([texts, length, -1])?.f_to_kind(Kind::Float)?;
        // A sum has the mean's direction.
        let pooled = match self.pools_first_token {
            true => x.f_select(1, 0)?,
            false => x.f_mul(&is_token.f_unsqueeze(-1)?)?.f_sum_dim_intlist(1, false, None)?,
        };
        Ok(pooled.f_div(&pooled.f_norm_scalaropt_dim(2, [-1], true)?.f_clamp_min(1e-12)?)?)
    }
}

impl Block {
    fn load(weights: &dyn Weights, at: i64, width: i64, inner: i64) -> Result<Self, Error> {
        let own = |name: &str, shape: &[i64]| affine(weights, &format!("encoder.layer.{at}.{name}"), shape);
        let [query, key, value] =
            ["query", "key", "value"].map(|part| own(&format!("attention.self.{part}"), &[width, width]));
        let parts = [query?, key?, value?];
        let [weight, bias] = [0, 1].map(|at| Tensor::f_cat(&parts.each_ref().map(|part| &part[at]), 0));
        Ok(Self {
            query_key_value: [weight?, bias?],
            attention_out: own("attention.output.dense", &[width, width])?,
            attention_norm: own("attention.output.LayerNorm", &[width])?,
            up: own("intermediate.dense", &[inner, width])?,
            down: own("output.dense", &[width, inner])?,
            mlp_norm: own("output.LayerNorm", &[width])?,
        })
    }
}

fn affine(weights: &dyn Weights, name: &str, shape: &[i64]) -> Result<Affine, Error> {
    Ok([weights.get(&format!("{name}.weight"), shape)?, weights.get(&format!("{name}.bias"), &shape[..1])?])
}

/// Whether a text's vector is that of its first token, and not the mean of all.
fn pools_first_token(pooling: Fields<'_>) -> Result<bool, Error> {
    for mode in ["max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken"] {
        let key = format!("pooling_mode_{mode}");
        if pooling.flag(&key, false)? {
            return Err(pooling.refuse(&key, "false"));
        }
    }
    let is_first = pooling.flag("pooling_mode_cls_token", false)?;
    if pooling.flag("pooling_mode_mean_tokens", !is_first)? == is_first {
        return Err(pooling.refuse("pooling_mode_mean_tokens", "the opposite of pooling_mode_cls_token"));
    }
    match pooling.text("pooling_mode", if is_first { "cls" } else { "mean" })? {
        mode @ ("cls" | "mean") => Ok(mode == "cls"),
        _ => Err(pooling.refuse("pooling_mode", "mean or cls")),
    }
}
