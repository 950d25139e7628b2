//! A reply, with every view of each token read as soon as the model has consumed it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use dissensus_model::{ChatOptions, Part, Sampling, Site, Step};
use dissensus_report::{Trace, TraceToken};
use dissensus_tensor::tch::{Device, Tensor};
use dissensus_tensor::to_vec;

use super::{States, Thinker, prompt_for, word, words};
use crate::Error;

const MOST_TOKENS: usize = 8_192;
const FEATURES: usize = 12;

fn token(id: u32, (part, text): (Part, String)) -> TraceToken {
    TraceToken { id, text, part: word(part), ..TraceToken::default() }
}

impl Thinker {
    /// Generates a reply. `hear` sees the trace after the prompt and after each token, with all their views. If it
    /// breaks, the trace ends there as `stopped`, and is as whole as any other.
    pub fn think(
        &self,
        prompt: &str,
        options: ChatOptions,
        sampling: Sampling,
        mut hear: impl FnMut(&Trace) -> ControlFlow<()>,
    ) -> Result<Trace, Error> {
        let (model, ids) = (&self.model, prompt_for(&self.model, prompt, options)?);
        model.config().check_prompt(0, &ids)?;
        let tokens = ids.len().saturating_add(sampling.max_tokens).min(model.config().context());
        if tokens > MOST_TOKENS {
            return Err(Error::TraceTooLong { tokens, most: MOST_TOKENS });
        }
        let (mut stream, texts) = model.tokenizer()?.stream(&ids)?;
        let mut trace =
            Trace { prompt: prompt.to_owned(), sampling: serde_json::json!(sampling), ..self.blank.clone() };
        trace.tokens = ids.iter().zip(texts).map(|(&id, text)| token(id, (Part::Prompt, text))).collect();

        let listed = self.blank.sources.lens_blocks.iter().map(|&block| Site::output_of(block));
        let sites = self.kept_sites().chain(listed).chain(self.dictionary_input);
        let (mut generation, reader) =
            (model.generation(&[&ids], sampling)?.read(sites)?, self.views.reader(model)?);
        let mut kept: BTreeMap<Site, Vec<Tensor>> =
            self.kept_sites().map(|site| (site, Vec::new())).collect();
        while let Some(Step { consumed, states, next, end, .. }) =
            generation.step()?.and_then(|mut steps| steps.pop())
        {
            for (site, rows) in &mut kept {
                rows.push(states[site].f_to_device(Device::Cpu)?);
            }
            if let Some(last) = trace.tokens.last_mut().filter(|_| end.is_some()) {
                last.text += &stream.finish()?;
            }
            trace.end = end.map(word);
            words::add(model, &reader, &mut trace, &states, next)?;
            self.add_norms_and_features(&mut trace, consumed.start, &states)?;
            self.add_stance(&mut trace)?;
            if hear(&trace).is_break() {
                trace.end.get_or_insert(Trace::STOPPED.into());
                break;
            }
            trace.tokens.extend(next.map(|id| stream.push(id).map(|said| token(id, said))).transpose()?);
        }
        let joined = kept.into_iter().map(|(site, rows)| Ok((site, Tensor::f_cat(&rows, 0)?)));
        let ids = trace.tokens.iter().map(|token| token.id).collect();
        self.latest.replace((ids, joined.collect::<Result<_, Error>>()?));
        Ok(trace)
    }

    /// `states` are those of the tokens from `first` on.
    fn add_norms_and_features(&self, trace: &mut Trace, first: usize, states: &States) -> Result<(), Error> {
        let norms = to_vec(&states[&Site::output_of(trace.block)].f_norm_scalaropt_dim(2.0, [1], false)?)?;
        trace.tokens[first..].iter_mut().zip(norms).for_each(|(token, norm)| token.norm = norm);
        let Some((dictionary, input)) = self.views.dictionary.as_ref().zip(self.dictionary_input) else {
            return Ok(());
        };
        let rows = dictionary.encode(&states[&input])?.to_rows()?;
        for (row, token) in trace.tokens[first..].iter_mut().enumerate() {
            token.features = rows.row(row).to_vec();
            token.features.sort_by(|a, b| b.1.total_cmp(&a.1));
            token.features.truncate(FEATURES);
            let known =
                token.features.iter().filter_map(|(feature, _)| self.glossary.0.get_key_value(feature));
            trace.features.extend(known.map(|(&feature, note)| (feature, note.clone())));
        }
        Ok(())
    }
}
