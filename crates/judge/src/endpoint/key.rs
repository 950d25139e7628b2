//! The key, which goes into one header and nowhere else.

use std::env;

use reqwest::header::HeaderValue;

use crate::Error;

/// Fewer characters than this could be in any text by chance.
const TELLING: usize = 8;

/// It has neither `Debug` nor `Display`.
pub(super) struct Key {
    secret: String,
    pub header: HeaderValue,
}

impl Key {
    pub(super) fn from_environment(variable: &str) -> Result<Self, Error> {
        // Anything else may be the key itself, which must not be shown.
        let is_name = variable.starts_with(|c: char| !c.is_ascii_digit())
            && variable.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        if !is_name {
            let problem =
                "takes the name of an environment variable in capitals, such as MY_API_KEY, and not the key";
            return Err(Error::Setting { name: "key_env", problem });
        }
        let refuse = |problem| Error::Key { variable: variable.to_owned(), problem };
        let secret = env::var(variable).unwrap_or_default().trim().to_owned();
        if secret.is_empty() {
            return Err(refuse("is not set, or is empty; put the key in it"));
        }
        let header = HeaderValue::from_str(&format!("Bearer {secret}")).ok().filter(|_| secret.is_ascii());
        let mut header = header.ok_or_else(|| refuse("holds characters that no key has"))?;
        header.set_sensitive(true);
        Ok(Self { secret, header })
    }

    /// A short key is a placeholder for a local server, and is not looked for.
    pub(super) fn is_in(&self, text: &str) -> bool {
        self.secret.len() >= TELLING && text.contains(&self.secret)
    }

    /// Servers echo keys escaped or shortened, so in their messages any part counts.
    pub(super) fn is_partly_in(&self, text: &str) -> bool {
        let length = TELLING.min(self.secret.len());
        (0..=self.secret.len() - length).any(|start| text.contains(&self.secret[start..start + length]))
    }
}
