//! Two sets of questions with no work in common.

use std::collections::HashMap;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// Questions to choose features on, and others to judge them on. Both hold indices of questions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The part to choose on. Empty if shared works tie all the questions together.
    pub choose: Vec<usize>,
    /// The part held out.
    pub judge: Vec<usize>,
}

impl Split {
    /// Draws a split with about `share` of the questions to choose on. `works` lists the works
    /// quoted on each question; questions that share one stay together.
    pub fn draw(works: &[Vec<usize>], share: f64, seed: u64) -> Self {
        let mut groups = linked_questions(works);
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        groups.sort_by_cached_key(|_| random.next_u64());
        let wanted = share * works.len() as f64;
        let mut choose = Vec::new();
        for group in groups {
            // A group is taken only if that brings the count nearer, so a giant one stays held out.
            if (choose.len() as f64 + group.len() as f64 / 2.0) < wanted {
                choose.extend(group);
            }
        }
        Self::choosing(choose, works.len())
    }

    /// The split that chooses on these of `questions` questions.
    pub fn choosing(mut choose: Vec<usize>, questions: usize) -> Self {
        choose.sort_unstable();
        choose.dedup();
        Self {
            judge: (0..questions).filter(|question| choose.binary_search(question).is_err()).collect(),
            choose,
        }
    }

    /// A work that lies on both sides, if one does.
    pub fn shared_work(&self, works: &[Vec<usize>]) -> Option<usize> {
        let works_of = |part: &[usize]| {
            part.iter().filter_map(|&question| works.get(question)).flatten().copied().collect()
        };
        let [chosen, judged]: [std::collections::BTreeSet<usize>; 2] =
            [works_of(&self.choose), works_of(&self.judge)];
        chosen.intersection(&judged).next().copied()
    }
}

/// The groups of questions that chains of shared works connect.
pub(crate) fn linked_questions(works: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut quoted_in: HashMap<usize, Vec<usize>> = HashMap::new();
    for (question, works) in works.iter().enumerate() {
        works.iter().for_each(|&work| quoted_in.entry(work).or_default().push(question));
    }
    let mut seen = vec![false; works.len()];
    let mut groups = Vec::new();
    for first in 0..works.len() {
        let (mut group, mut waiting) = (Vec::new(), vec![first]);
        while let Some(question) = waiting.pop() {
            if !std::mem::replace(&mut seen[question], true) {
                group.push(question);
                waiting.extend(works[question].iter().filter_map(|work| quoted_in.remove(work)).flatten());
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}
