//! A study's own dictionaries, trained on prose and on the chat readings' prompts.

use std::time::Duration;

use dissensus_corpus::Passage;
use dissensus_dict::{Example, Recipe, Trained, Training};
use dissensus_model::{Model, common_prefix};
use dissensus_store::{Cache, Key, sha256};
use dissensus_study::{Input, Study, TrainSettings};

use super::{Text, sample_text};
use crate::Error;
use crate::windows::chat_tokens;

/// A text is cut to this many characters before it goes into a chat prompt.
const CHAT_CHARACTERS: usize = 600;

pub(super) fn recipe(settings: &TrainSettings) -> Result<Recipe, Error> {
    let recipe: Recipe = serde_json::from_value(settings.recipe.clone().into()).map_err(Error::Recipe)?;
    recipe.validate()?;
    Ok(recipe)
}

pub(super) fn train(
    model: &Model,
    study: &Study,
    settings: &TrainSettings,
    layers: &[usize],
    cache: &Cache,
    progress: &mut dyn FnMut(&str, usize, usize),
) -> Result<Vec<Trained>, Error> {
    let (recipe, seed) = (recipe(settings)?, study.settings().seed);
    let mut passages = study.training_passages();
    if passages.is_empty() {
        if settings.unsampled {
            return Err(Error::NothingUnsampled);
        }
        let has_chat = !model.tokenizer()?.chat_opening().is_empty();
        let prose =
            (settings.tokens as f64 * if has_chat { 1.0 - settings.chat_share } else { 1.0 }) as usize;
        let texts = sample_text(model, study.language(), prose, seed, cache, |done| {
            progress("Sampling training text", done, prose)
        })?;
        passages = study.pose(&texts);
    }
    // So that a limit on tokens takes from every part of the text.
    passages.sort_by_cached_key(|passage| sha256(format!("{seed} {}", passage.text).as_bytes()));

    let documents = documents(model, study, settings, &passages)?;
    let run = Key::new(
        "dictionaries",
        &(model.identity()?.fingerprint, model.placement().to_string(), &documents, recipe, seed),
    )?;
    let training = Training {
        model,
        documents: &documents,
        layers,
        seeds: &[seed],
        recipe,
        cache,
        checkpoint_every: Duration::from_secs(60),
    };
    let folder = cache.folder().join("dictionaries").join(&run.to_string()[..16]);
    Ok(training.run(&folder, |at| {
        progress(&format!("Training the dictionary of block {}", at.layer), at.step, at.steps)
    })?)
}

/// Each passage as prose and, while their share allows, in each chat reading too.
fn documents(
    model: &Model,
    study: &Study,
    settings: &TrainSettings,
    passages: &[Passage],
) -> Result<Vec<Vec<Example>>, Error> {
    let (mut documents, mut prose, mut chat) = (Vec::new(), 0, 0);
    for passage in passages {
        let text = Text::of(model, &[&passage.text], settings.tokens - prose - chat)?;
        prose += text.len();
        let mut document = text.examples;
        if (chat as f64) < settings.chat_share * (prose + chat) as f64 {
            for mut example in chats(model, study, passage)? {
                chat += example.positions.len();
                example
                    .positions
                    .extend(std::iter::repeat_n(example.ids.len() - 1, settings.reply_repeats - 1));
                document.push(example);
            }
        }
        documents.push(document);
        if prose + chat >= settings.tokens {
            break;
        }
    }
    Ok(documents)
}

/// What the prompts share is seen once. A prompt that the model cannot take is left out, as its reading is.
fn chats(model: &Model, study: &Study, passage: &Passage) -> Result<Vec<Example>, Error> {
    let tokenizer = model.tokenizer()?;
    let passage = Passage { text: passage.text.chars().take(CHAT_CHARACTERS).collect(), ..passage.clone() };
    let prompt = |&reading| match study.prompts().input(reading, &passage) {
        Input::Chat { message, .. } => chat_tokens(model, &message).ok(),
        _ => None,
    };
    let mut prompts: Vec<Vec<u32>> =
        study.settings().readings.iter().filter_map(prompt).map(|tokens| tokens.ids).collect();
    prompts.retain(|ids| ids.len() <= model.config().context());
    prompts.sort();
    let mut examples = Example::all(prompts.clone(), Some(tokenizer));
    for (before, example) in prompts.iter().zip(examples.iter_mut().skip(1)) {
        let shared = common_prefix(before, &example.ids);
        example.positions.retain(|&position| position >= shared);
    }
    Ok(examples)
}
