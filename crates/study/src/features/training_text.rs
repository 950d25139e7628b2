//! The text that a study's own dictionaries are trained on.

use dissensus_corpus::Passage;

use crate::Study;

impl Study {
    /// The text that the settings name for training, as passages with a question each.
    pub fn training_passages(&self) -> Vec<Passage> {
        let unsampled =
            self.settings.dictionary.as_ref().is_some_and(|dictionary| dictionary.train.unsampled);
        let left_out =
            unsampled.then(|| [self.unsampled.clone(), self.pose(&self.uncited_excerpts())].concat());
        [left_out.unwrap_or_default(), self.pose(&self.training_texts)].concat()
    }

    /// The uncited works, cut to the passages' mean length so that their chat prompts are like the study's.
    fn uncited_excerpts(&self) -> Vec<String> {
        let passages = self.corpus.passages();
        let characters: usize = passages.iter().map(|passage| passage.text.chars().count()).sum();
        let length = (characters / passages.len().max(1)).max(1);
        let excerpts = |text: &String| {
            text.chars().collect::<Vec<_>>().chunks(length).map(String::from_iter).collect::<Vec<_>>()
        };
        self.uncited.iter().flat_map(excerpts).collect()
    }

    /// Gives each text one of the study's questions in turn, so that it can go through the chat readings.
    pub fn pose(&self, texts: &[String]) -> Vec<Passage> {
        texts
            .iter()
            .zip(self.corpus.questions().iter().cycle())
            .map(|(text, (question, _))| Passage::new("", *question, text))
            .collect()
    }
}
