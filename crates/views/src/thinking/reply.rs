//! A prompt from a user's text, and its reply as it comes.

use std::ops::ControlFlow;

use dissensus_model::{ChatOptions, End, Message, Model, Part, Sampling};

use crate::Error;

/// A token of a reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Said {
    /// Its prompt's index.
    pub prompt: usize,
    /// The token.
    pub id: u32,
    /// Whether it is thinking or answer.
    pub part: Part,
    /// The characters that it completes.
    pub text: String,
}

/// One prompt's reply.
#[derive(Debug)]
pub struct Reply {
    /// Its tokens. The last also has any part of a character that was left over.
    pub tokens: Vec<Said>,
    /// Why it ended.
    pub end: End,
}

impl Reply {
    /// The text of some of its parts.
    pub fn text(&self, parts: &[Part]) -> String {
        self.tokens.iter().filter(|said| parts.contains(&said.part)).map(|said| said.text.as_str()).collect()
    }
}

/// A user's text as one message, or as it is for a model with no chat template. It stays text in both.
pub fn prompt_for(model: &Model, text: &str, options: ChatOptions) -> Result<Vec<u32>, Error> {
    let tokenizer = model.tokenizer()?;
    Ok(if tokenizer.has_chat_template() {
        tokenizer.encode_chat(&[Message::user(text)], options)?
    } else {
        tokenizer.encode_literal(text)?
    }
    .ids)
}

/// Continues some prompts as one batch, and tells `hear` each token. `None` if that stopped it. A model
/// with no tokenizer gives tokens with no text.
pub fn replies(
    model: &Model,
    prompts: &[Vec<u32>],
    sampling: Sampling,
    stops: &[u32],
    mut hear: impl FnMut(&Said) -> ControlFlow<()>,
) -> Result<Option<Vec<Reply>>, Error> {
    let mut generation =
        model.generation(prompts, sampling)?.stop_at(|id| model.is_stop(id) || stops.contains(&id));
    let stream = |ids: &Vec<u32>| {
        Ok(model
            .tokenizer()
            .ok()
            .map(|tokenizer| tokenizer.stream(ids))
            .transpose()?
            .map(|(stream, _)| stream))
    };
    let mut streams: Vec<_> = prompts.iter().map(stream).collect::<Result<_, Error>>()?;
    let mut replies: Vec<Reply> =
        prompts.iter().map(|_| Reply { tokens: Vec::new(), end: End::Length }).collect();
    while let Some(steps) = generation.step()? {
        for step in steps {
            let (prompt, reply, stream) = (step.prompt, &mut replies[step.prompt], &mut streams[step.prompt]);
            if let Some(id) = step.next {
                let (part, text) =
                    stream.as_mut().map_or(Ok((Part::Answer, String::new())), |stream| stream.push(id))?;
                let said = Said { prompt, id, part, text };
                if hear(&said).is_break() {
                    return Ok(None);
                }
                reply.tokens.push(said);
            }
            if let Some(end) = step.end {
                reply.end = end;
                if let Some((last, stream)) = reply.tokens.last_mut().zip(stream.as_mut()) {
                    last.text += &stream.finish()?;
                }
            }
        }
    }
    Ok(Some(replies))
}
