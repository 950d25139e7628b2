//! Simulated studies in which authors have styles and lean to sides, and works serve several
//! questions, but a passage's state owes nothing to its stance.

use dissensus_stats::{CosineDistance, Covariate, Design, Gap, Pair, Passages, Settings};
use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

const WIDTH: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub name: &'static str,
    pub questions: usize,
    pub passages: (usize, usize),
    /// Zero for a crowd of unknown writers.
    pub authors: usize,
    pub works_per_author: usize,
}

pub(crate) const RIVALS: Shape =
    Shape { name: "rivals", questions: 60, passages: (3, 9), authors: 6, works_per_author: 40 };
pub(crate) const FEW_WORKS: Shape =
    Shape { name: "few works", questions: 24, passages: (4, 7), authors: 4, works_per_author: 8 };
pub(crate) const MANY_AUTHORS: Shape =
    Shape { name: "many authors", questions: 16, passages: (4, 7), authors: 10, works_per_author: 6 };
pub(crate) const CROWD: Shape =
    Shape { name: "crowd", questions: 28, passages: (12, 12), authors: 0, works_per_author: 0 };

pub(crate) struct World {
    pub passages: Vec<Passage>,
    pub pairs: Vec<Pair>,
    pub members: Vec<[usize; 2]>,
    pub covariates: Vec<Covariate>,
    /// `[pairs, layers]`
    pub gaps: Array2<f64>,
    random: ChaCha8Rng,
}

pub(crate) struct Passage {
    pub question: usize,
    pub author: Option<usize>,
    work: usize,
    stance: bool,
    log_length: f64,
}

fn vectors(random: &mut ChaCha8Rng, count: usize) -> Array2<f32> {
    Array2::from_shape_simple_fn((count, WIDTH), || random.sample(StandardNormal))
}

impl World {
    pub(crate) fn new(shape: Shape, layers: usize, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let passages = write_passages(shape, &mut random);
        let (mut pairs, mut members) = (Vec::new(), Vec::new());
        for (i, a) in passages.iter().enumerate() {
            for (j, b) in
                passages.iter().enumerate().skip(i + 1).take_while(|(_, b)| b.question == a.question)
            {
                if a.author.is_none() || a.author != b.author {
                    let (works, authors) = ([a.work, b.work], [a.author, b.author]);
                    pairs.push(Pair {
                        question: a.question,
                        different: a.stance != b.stance,
                        works,
                        authors,
                    });
                    members.push([i, j]);
                }
            }
        }

        let subjects = vectors(&mut random, shape.questions);
        let styles = vectors(&mut random, shape.authors);
        let works = vectors(&mut random, passages.len().max(shape.authors * shape.works_per_author));
        let mut shared = vectors(&mut random, passages.len()) * 0.7;
        for (passage, mut state) in passages.iter().zip(shared.rows_mut()) {
            state += &subjects.row(passage.question);
            state.scaled_add(0.6, &works.row(passage.work));
            passage.author.iter().for_each(|&author| state.scaled_add(0.8, &styles.row(author)));
        }
        // Each layer adds its own noise, more for a short passage. One more view stands for the wording.
        let noise = passages.iter().map(|passage| (-passage.log_length / 2.0).exp() as f32 * 0.6);
        let noise = Array1::from_iter(noise).insert_axis(ndarray::Axis(1));
        let states: Vec<_> =
            (0..=layers).map(|_| &shared + vectors(&mut random, passages.len()) * &noise).collect();
        let views: Vec<_> =
            states.iter().map(|states| CosineDistance.of_pairs(states.view(), &members).unwrap()).collect();
        let wording = views[0].to_vec();
        let length =
            members.iter().map(|&[a, b]| (passages[a].log_length - passages[b].log_length).abs()).collect();
        let covariates = [("wording", wording), ("length", length)].map(|(name, values)| Covariate {
            name: name.into(),
            values,
            match_on: true,
        });
        let gaps = Array2::from_shape_fn((members.len(), layers), |(pair, layer)| views[layer + 1][pair]);
        Self { passages, pairs, members, covariates: covariates.into(), gaps, random }
    }

    /// As a study builds it.
    pub(crate) fn design(&self, settings: &Settings) -> Design {
        let texts: Vec<usize> = (0..self.passages.len()).collect();
        let sides = Covariate::smaller_side(&self.pairs, &self.members);
        let count = |pair: &[usize; 2]| pair.iter().map(|&at| f64::from(self.passages[at].stance)).sum();
        let stances = Covariate {
            name: "stance_count".into(),
            values: self.members.iter().map(count).collect(),
            match_on: false,
        };
        let covariates: Vec<Covariate> =
            self.covariates.iter().cloned().chain(sides).chain([stances]).collect();
        Design::of_passages(
            &self.pairs,
            Passages { members: &self.members, texts: &texts },
            &covariates,
            settings,
        )
        .unwrap()
    }

    /// Widens the disagreeing pairs at one layer by `size` on average, more on some questions than others.
    pub(crate) fn plant(&mut self, layer: usize, size: f64) {
        let questions = self.pairs.last().unwrap().question + 1;
        let sizes: Vec<f64> = (0..questions).map(|_| size * self.random.random_range(0.0..2.0)).collect();
        for (pair, gap) in self.pairs.iter().zip(self.gaps.column_mut(layer)) {
            *gap += if pair.different { sizes[pair.question] } else { 0.0 };
        }
    }
}

fn write_passages(shape: Shape, random: &mut ChaCha8Rng) -> Vec<Passage> {
    let leanings: Vec<f64> = (0..shape.authors).map(|_| random.random_range(0.1..0.9)).collect();
    let mut passages = Vec::new();
    for question in 0..shape.questions {
        for _ in 0..random.random_range(shape.passages.0..=shape.passages.1) {
            // The first authors write the most.
            let author = (shape.authors > 0)
                .then(|| (random.random::<f64>().powf(1.5) * shape.authors as f64) as usize);
            let work = author.map(|author| {
                author * shape.works_per_author + random.random_range(0..shape.works_per_author)
            });
            passages.push(Passage {
                question,
                author,
                work: work.unwrap_or(passages.len()),
                stance: author.map_or(passages.len() % 2 == 0, |author| random.random_bool(leanings[author])),
                log_length: random.random_range(-1.0..1.0),
            });
        }
    }
    passages
}
