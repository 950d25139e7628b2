//! The model's own chat template, rendered as Transformers renders it.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::files::{Files, Settings};
use super::jinja::Template;
use super::{Conversation, THINKING};
use crate::Error;

pub(super) struct ChatTemplate {
    usual: Template,
    /// For conversations with tools, if the model has another for them.
    with_tools: Option<Template>,
    /// `bos_token` and its like.
    variables: Map<String, Value>,
}

impl ChatTemplate {
    pub(super) fn open(files: &mut Files<'_>, settings: &Settings) -> Result<Option<Self>, Error> {
        // Multimodal checkpoints may keep the template with their processor.
        let in_json = match settings.0.get("chat_template").filter(|found| !found.is_null()) {
            None => files.object("chat_template.json")?.remove("chat_template").unwrap_or_default(),
            Some(found) => found.clone(),
        };
        let [usual, with_tools] = match files.find("chat_template.jinja")? {
            Some(file) => {
                let other = files.repository.optional_file("additional_chat_templates/tool_use.jinja")?;
                [Some(read(&file)?), other.as_deref().map(read).transpose()?]
            }
            None => ["default", "tool_use"].map(|name| named(&in_json, name).map(String::from)),
        };
        let with_tools = with_tools.map(Template::new);
        Ok(usual.map(|usual| Self {
            usual: Template::new(usual),
            with_tools,
            variables: settings.named_tokens(),
        }))
    }

    pub(super) fn mentions(&self, spelling: &str) -> bool {
        self.with_tools.iter().chain([&self.usual]).any(|template| template.source().contains(spelling))
    }

    /// `conversation` is tidied.
    pub(super) fn render(&self, conversation: &Conversation) -> Result<String, Error> {
        let Conversation { messages, tools, documents, thinking, chat_template_kwargs, .. } = conversation;
        let (mut variables, awaits_reply) = (self.variables.clone(), conversation.awaits_reply());
        variables.extend(chat_template_kwargs.clone());
        let given = [
            ("messages", json!(messages)),
            ("add_generation_prompt", json!(awaits_reply)),
            ("tools", json!(tools)),
            ("documents", json!(documents)),
        ];
        variables.extend(given.map(|(name, value)| (name.to_owned(), value)));
        variables.extend(thinking.map(|thinking| ("enable_thinking".to_owned(), json!(thinking))));
        let template = self.with_tools.as_ref().filter(|_| tools.is_some()).unwrap_or(&self.usual);
        let mut prompt = template.render(variables)?;

        // Some templates always open the thinking. Left so, what is read as the answer would be a first thought.
        let [open, close] = THINKING;
        if awaits_reply
            && *thinking == Some(false)
            && self.mentions(open)
            && prompt.trim_end().ends_with(open)
        {
            prompt += &if prompt.ends_with('\n') { format!("\n{close}\n\n") } else { close.to_owned() };
        }
        Ok(prompt)
    }
}

/// `templates` is one template, or several by name.
fn named<'a>(templates: &'a Value, name: &str) -> Option<&'a str> {
    match templates {
        Value::String(only) => Some(only.as_str()).filter(|_| name == "default"),
        Value::Array(entries) => entries.iter().find(|entry| entry["name"] == name)?["template"].as_str(),
        other => other[name].as_str(),
    }
}

fn read(file: &Path) -> Result<String, Error> {
    Ok(std::fs::read_to_string(file).map_err(dissensus_store::Error::io("read", file))?)
}
