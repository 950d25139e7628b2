//! The one in-memory form of every transcoder and autoencoder.

use std::cell::RefCell;
use std::path::PathBuf;

use dissensus_model::{Model, Reservation};
use dissensus_store::{remembered_sha256, sha256};
use dissensus_tensor::{Matrix, linear, weighted_sums};
use tch::{Device, Kind, Tensor};

use crate::encoder::{Encoder, Rule};
use crate::formats::processing::FoldedBiases;
use crate::normalization::Normalization;
use crate::{Card, Error, Features, Framing, SparseCoder};

/// A transcoder or a sparse autoencoder. It computes in f32. Gradients flow through it to its input, by way of the
/// active features, and its weights get none.
#[doc(alias = "SAE", alias = "transcoder", alias = "autoencoder")]
pub struct Dictionary {
    /// How it must be used. Set `sites` on one made from [`Parameters`].
    pub card: Card,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) normalization: Normalization,
    pub(crate) framing: Framing,
    /// Biases that it must yet be given.
    pub(crate) folded: Option<FoldedBiases>,
    /// Those biases, which are taken off its input before all else.
    pub(crate) shift: Option<Tensor>,
    /// An autoencoder's output is in its input's units; a transcoder's never is.
    pub(crate) restores_units: bool,
    pub(crate) subtracts_decoder_bias: bool,
    pub(crate) encoder: Encoder,
    /// `[features, output width]`
    pub(crate) decoder: Matrix,
    pub(crate) decoder_bias: Tensor,
    /// `[output width, input width]`
    pub(crate) skip: Option<Tensor>,
    /// What its matrices take of a model's memory.
    pub(crate) reservation: RefCell<Option<Reservation>>,
}

/// The weights of a plain dictionary, in f32 on one device.
#[derive(Debug)]
pub struct Parameters {
    /// `[features, input width]`
    pub encoder: Tensor,
    /// `[features]`
    pub encoder_bias: Tensor,
    /// `[features, output width]`
    pub decoder: Tensor,
    /// `[output width]`
    pub decoder_bias: Tensor,
    /// Which features are active.
    pub sparsity: Sparsity,
}

/// Which features of a plain dictionary are active.
#[derive(Debug)]
pub enum Sparsity {
    /// Those above their threshold, `[features]`.
    JumpRelu(Tensor),
    /// The positive ones among each token's largest.
    TopK(usize),
}

impl Dictionary {
    /// A dictionary with no sites yet. It shares the tensors' memory.
    pub fn new(parameters: Parameters) -> Result<Self, Error> {
        let Parameters { encoder, encoder_bias, decoder, decoder_bias, sparsity } = parameters;
        let (rule, bias) = match sparsity {
            Sparsity::JumpRelu(threshold) => Rule::above(&threshold, &encoder_bias)?,
            Sparsity::TopK(k) => (Rule::TopK { k: k as i64, relu: true, scale: None }, encoder_bias),
        };
        Self::assemble(
            "the dictionary",
            Encoder { weights: Matrix::new(encoder)?, bias, rule },
            Matrix::new(decoder)?,
            decoder_bias,
            None,
        )
    }

    /// Checks that the parts fit one another.
    pub(crate) fn assemble(
        name: &str,
        encoder: Encoder,
        decoder: Matrix,
        decoder_bias: Tensor,
        skip: Option<Tensor>,
    ) -> Result<Self, Error> {
        let ([features, inputs], [_, outputs]) = (encoder.weights.shape(), decoder.shape());
        let shapes = [
            (
                "the encoder",
                encoder.weights.shape().into(),
                vec![encoder.bias.numel().max(1) as i64, inputs.max(1)],
            ),
            ("the encoder's bias", encoder.bias.size(), vec![features]),
            ("the decoder", decoder.shape().into(), vec![features, outputs.max(1)]),
            ("the decoder's bias", decoder_bias.size(), vec![outputs]),
            (
                "the skip connection",
                skip.as_ref().map_or(vec![outputs, inputs], Tensor::size),
                vec![outputs, inputs],
            ),
        ];
        if let Some((tensor, found, expected)) =
            shapes.into_iter().find(|(_, found, expected)| found != expected)
        {
            return Err(Error::Shape { name: name.to_owned(), tensor: tensor.into(), found, expected });
        }
        let declared_l0 = match encoder.rule {
            Rule::TopK { k, .. } if (1..=features).contains(&k) => Some(k as f64),
            Rule::GroupMax { k } if k > 0 && features % k == 0 => Some(k as f64),
            Rule::Positive { .. } => None,
            Rule::TopK { k, .. } | Rule::GroupMax { k } | Rule::BatchTopK { k } => {
                return Err(Error::Unsupported {
                    name: name.to_owned(),
                    what: format!("k = {k} with {features} features"),
                });
            }
        };
        let card = Card {
            name: name.to_owned(),
            features: features as usize,
            widths: [inputs as usize, outputs as usize],
            sites: Err("it names no site".into()),
            model: None,
            model_fingerprint: None,
            declared_l0,
        };
        let (files, normalization) = (Vec::new(), Normalization::default());
        Ok(Self {
            card,
            files,
            normalization,
            framing: Framing::default(),
            folded: None,
            shift: None,
            restores_units: false,
            subtracts_decoder_bias: false,
            encoder,
            decoder,
            decoder_bias,
            skip,
            reservation: RefCell::default(),
        })
    }

    pub(crate) fn subtract_decoder_bias(&mut self, wanted: bool) -> Result<(), Error> {
        self.subtracts_decoder_bias = wanted;
        match self.card.widths.map(|width| vec![width as i64]) {
            [expected, found] if wanted && expected != found => {
                Err(Error::Shape { name: self.card.name.clone(), tensor: "b_dec".into(), found, expected })
            }
            _ => Ok(()),
        }
    }

    /// The files that it was read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub(crate) fn matrices(&self) -> [&Matrix; 2] {
        [&self.encoder.weights, &self.decoder]
    }

    pub(crate) fn bytes_to_hold(&self) -> u64 {
        self.matrices().into_iter().map(Matrix::bytes_to_hold).sum()
    }

    fn device(&self) -> Device {
        self.decoder_bias.device()
    }

    fn input(&self, x: &Tensor) -> Result<Tensor, Error> {
        match x.size()[..] {
            _ if self.folded.is_some() => Err(Error::NeedsModel { name: self.card.name.clone() }),
            [_, width] if width as usize == self.card.widths[0] => {
                let x = x.f_to_device(self.device())?.f_to_kind(Kind::Float)?;
                Ok(self.shift.iter().try_fold(x, |x, shift| x.f_sub(shift))?)
            }
            _ => Err(Error::InputShape { found: x.size(), width: self.card.widths[0] }),
        }
    }
}

impl SparseCoder for Dictionary {
    fn card(&self) -> &Card {
        &self.card
    }

    fn fingerprint(&self) -> Result<String, Error> {
        let mut described = format!("{:?} {:?}", self.card.sites, self.normalization);
        described.extend(self.shift.as_ref().map(|_| " shifted"));
        for file in &self.files {
            described += &remembered_sha256(file)?;
        }
        if self.files.is_empty() {
            let mut parts = vec![self.encoder.bias.shallow_clone(), self.decoder_bias.shallow_clone()];
            parts.extend([
                self.encoder.weights.rows(0, self.card.features as i64)?,
                self.decoder.rows(0, self.card.features as i64)?,
            ]);
            if let Rule::Positive { offset: Some(threshold), .. } = &self.encoder.rule {
                parts.push(threshold.shallow_clone());
            }
            for part in parts {
                described += &sha256(bytemuck::cast_slice(&dissensus_tensor::to_vec(&part)?));
            }
            described += &format!("{:?}", self.card.declared_l0);
        }
        Ok(sha256(described.as_bytes()))
    }

    fn framing(&self) -> Framing {
        self.framing
    }

    fn hold(&self, model: &Model) -> Result<(), Error> {
        if let Some(room) =
            Some(self.bytes_to_hold()).filter(|&bytes| bytes > 0).and_then(|bytes| model.reserve(bytes))
        {
            self.reservation.replace(Some(room));
            self.matrices().into_iter().try_for_each(Matrix::hold)?;
        }
        Ok(())
    }

    fn release(&self) {
        if self.reservation.take().is_some() {
            self.matrices().into_iter().for_each(Matrix::release);
        }
    }

    fn encode(&self, x: &Tensor) -> Result<Features, Error> {
        let mut x = self.normalization.apply(&self.input(x)?)?;
        if self.subtracts_decoder_bias {
            x = x.f_sub(&self.decoder_bias)?;
        }
        self.encoder.encode(&x)?.into_features([x.size2()?.0, self.card.features as i64])
    }

    fn decode(&self, features: &Features, x: &Tensor) -> Result<Tensor, Error> {
        let here = |part: &Tensor| part.f_to_device(self.device());
        let (indptr, indices, values) =
            (&here(&features.indptr)?, &here(&features.indices)?, here(&features.values)?);
        let values = match &self.encoder.rule {
            Rule::TopK { scale: Some(scale), .. } => values.f_div(&scale.f_index_select(0, indices)?)?,
            _ => values,
        };
        let mut output = match values.requires_grad() {
            true => weighted_sums(
                &self.decoder.select(indices)?,
                indptr,
                &Tensor::f_arange(indices.size1()?, (Kind::Int64, self.device()))?,
                &values,
            )?,
            false => self.decoder.weighted_sums(indptr, indices, &values)?,
        };
        output = output.f_add(&self.decoder_bias)?;
        if self.restores_units {
            output = self.normalization.undo(output, &self.input(x)?)?;
            output = self.shift.iter().try_fold(output, |output, shift| output.f_add(shift))?;
        }
        if let Some(skip) = self.skip(x)? {
            output = output.f_add_(&skip)?;
        }
        let finite = output.f_sum(None)?.f_double_value(&[])?.is_finite();
        if finite { Ok(output) } else { Err(Error::NotFinite { what: "the reconstructions" }) }
    }

    fn skip(&self, x: &Tensor) -> Result<Option<Tensor>, Error> {
        self.skip.as_ref().map(|skip| Ok(linear(&self.input(x)?, skip, None)?)).transpose()
    }
}
