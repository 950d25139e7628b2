//! The methods, in paragraphs to adapt for a paper.

use dissensus_stats::AuthorEffects;
use dissensus_study::{Part, Results};

use crate::prose::{percent, readings};

/// The comparison of whole states.
pub(crate) fn dense(results: &Results) -> String {
    let (design, provenance) = (&results.design, &results.provenance);
    let (comparison, model) = (&provenance.settings.comparison, &provenance.model);
    let ran = results.dense.readings.iter().filter(|result| result.peak.is_some());
    let ran: Vec<String> = ran.map(|result| format!("“{}”", result.reading)).collect();
    let matching = match &design.matching {
        Some(matching) if matching.balanced => format!(
            "The two kinds were matched on character-count distance and difference in length to a standardised difference under {}, which kept {} pairs.",
            comparison.max_imbalance, results.dense.pairs_kept
        ),
        _ => "The two kinds could not be matched on character-count distance and length, so all pairs were kept.".into(),
    };
    let authors = match design.author_effects {
        Some(AuthorEffects::Pairing) if design.style_controlled => {
            "an effect for each question and each author pairing"
        }
        Some(AuthorEffects::Pairing) => {
            "an effect for each question and each author pairing (some authors were unknown, so style was not controlled)"
        }
        Some(AuthorEffects::Author) => {
            "an effect for each question, each author and each author pairing that recurs"
        }
        _ => "an effect for each question (authors were unknown, so style was not controlled)",
    };
    let optional: Vec<String> = design
        .controls
        .iter()
        .map(|control| format!("the difference in {control} and each pairing of its commonest values, "))
        .collect();
    let optional = optional.concat();
    format!(
        "We read {} passages on {} questions with {} ({}) in {}, and took the gap between two passages on one question to be the \
         cosine distance of their states at the output of each of {} blocks. They formed {} pairs that agree and {} that disagree. \
         {matching} Pairs that join the same two works shared one unit of weight. The agreeing pairs of a question’s two \
         sides weighed alike, a passage alone on its side entered no pair, and no question weighed over three times the median. \
         We regressed each gap on whether the pair disagrees, with {authors}, an effect for any two works that met on three \
         questions or more, the side that the pair lay on, {optional}the difference and mean of log lengths, and the distances of character, word and word-pair \
         counts (words also weighted by tf-idf, and counted once, with and without the question’s) and of mean input embeddings. The effect is the coefficient over the standard deviation of the gap that the \
         controls leave. We tested it one-sided at {} by flipping the signs of the questions’ summed scores (together where they shared a pair of texts; {} random flips, or \
         all if there are fewer; each flipped sum rescaled to the observed one’s null variance), corrected over blocks and \
         readings by the maximum statistic, and found {}% intervals for each block by inverting the test. A reading passed \
         where its effect was significant and also exceeded the first block’s, paired by question and corrected likewise. The \
         software was {}, with seed {}.",
        design.passages,
        design.questions,
        model.name,
        model.dtype,
        readings(&ran),
        results.dense.gate.len() / ran.len().max(1),
        design.same,
        design.different,
        comparison.alpha,
        comparison.flips,
        percent(comparison.confidence),
        provenance.software,
        provenance.settings.seed,
    )
}

/// The search for features.
pub(crate) fn features(results: &Results) -> String {
    let settings = results.provenance.settings.dictionary.clone().unwrap_or_default();
    let choose = results.design.by_question.iter().filter(|row| row.part == Part::Choose).count();
    let features = results.features.as_ref();
    let seeds = features.and_then(|features| features.consistency.first()).map_or(String::new(), |found| {
        format!(
            " Each searched dictionary was trained again from {} other seeds; a feature recurs if its match in the best one-to-one \
             matching with each has a cosine of at least {}.",
            settings.train.other_seeds, found.same_feature
        )
    });
    let swaps = match features.is_some_and(|features| features.swaps.iter().any(|swap| swap.shifts.is_some()))
    {
        true => format!(
            " We exchanged the followed features’ values within up to {} disagreeing pairs on each held-out question, in the forced \
             prompt, and tested the shift in the log-odds of yes by Student’s t over questions, beside 19 sets of random features.",
            settings.swapped_pairs
        ),
        false => String::new(),
    };
    format!(
        "A block’s dictionary was accepted for a reading if it explained at least {} of the variance at that reading’s positions, and at \
         least {} of its figure on the first reference text. We kept the end of the run of accepted blocks from the shallowest, and the \
         deepest accepted block. A feature’s stance index is the effect above on the absolute difference of its values, which were \
         averaged over a passage’s tokens or taken before the reply. We split the questions into {choose} and {} with no work on both \
         sides, froze each kept block’s best {} features on the first part, and tested those on the second at a false discovery rate of \
         {} over all blocks and readings (Benjamini-Hochberg). A feature also had to exceed there {}% of {} random features of like \
         firing rate, the best {} character counts chosen in the same way, and length.{seeds}{swaps}",
        settings.min_explained,
        settings.min_share_of_reference,
        results.design.questions - choose,
        settings.screen.frozen,
        settings.screen.false_discovery_rate,
        percent(settings.screen.beat_share),
        settings.screen.random_features,
        settings.screen.frozen,
    )
}
