//! Each claim that a study can make, against each check that bears on it.

use dissensus_stats::Verdict;
use serde::Serialize;

use crate::{FeatureResult, FeatureResults, Gate, Reading, ReadingResult, Results};

/// A table of claims by checks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Claims {
    /// The checks' names.
    pub checks: Vec<String>,
    /// One for each reading, and then one for each feature that is followed.
    pub claims: Vec<Claim>,
}

/// That a reading holds stance, or that a feature carries it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Claim {
    /// The claim in words.
    pub statement: String,
    /// The feature's label, if it is about one.
    pub feature: Option<String>,
    /// Whether it comes from past a failed check.
    pub exploratory: bool,
    /// How each check ended; absent where one does not apply to this kind of claim.
    pub outcomes: Vec<Option<Verdict>>,
}

/// One row's outcomes, by kind of check.
struct Row {
    effect: Verdict,
    wording: Verdict,
    unanimous: Verdict,
    pairings: Vec<Verdict>,
    lens: Option<Verdict>,
    translation: Option<Verdict>,
    reversal: Option<Verdict>,
    seeds: Option<Verdict>,
    swap: Option<Verdict>,
    replications: Vec<Verdict>,
}

impl Results {
    /// What was claimed, and which checks each claim passed, failed or could not run.
    pub fn claims(&self) -> Claims {
        let pairings = self.provenance.settings.pairings.iter().map(|pairing| pairing.name.as_str());
        let replications = self.replications.iter().map(|replica| replica.name.as_str());
        let checks = (["Effect", "Beyond wording", "Unanimous pairs"].into_iter())
            .chain(pairings)
            .chain(["Lens", "Translation", "Question reversed", "Other seeds", "Swap"])
            .chain(replications.chain(self.replications.is_empty().then_some("Second model")));
        let readings = self.dense.readings.iter().map(|result| self.reading_claim(result));
        let features =
            self.features.iter().flat_map(|all| all.followed().map(|result| self.feature_claim(all, result)));
        Claims { checks: checks.map(String::from).collect(), claims: readings.chain(features).collect() }
    }

    fn reading_claim(&self, &ReadingResult { reading, verdict, .. }: &ReadingResult) -> Claim {
        let pairings = self.pairings.iter().take(self.provenance.settings.pairings.len());
        let in_pairing = |pairing: &crate::PairingResult| {
            pairing
                .readings
                .iter()
                .find(|own| own.reading == reading)
                .map(|own| own.verdict)
                .unwrap_or_default()
        };
        let (effect, wording) = match verdict {
            Verdict::Passed | Verdict::WordingOnly => (Verdict::Passed, verdict),
            other => (other, Verdict::CouldNotRun),
        };
        let row = Row {
            effect,
            wording,
            unanimous: verdict_in(self.unanimous.as_ref(), reading),
            pairings: pairings.map(in_pairing).collect(),
            lens: Some(verdict_in(self.lens.as_ref().map(|lens| &lens.comparison), reading)),
            translation: None,
            reversal: None,
            seeds: None,
            swap: None,
            replications: self
                .replications
                .iter()
                .map(|other| verdict_in(Some(&other.results.dense), reading))
                .collect(),
        };
        let statement = format!("The model holds stance in the {reading} reading");
        Claim { statement, feature: None, exploratory: false, outcomes: row.outcomes() }
    }

    fn feature_claim(&self, all: &FeatureResults, result: &FeatureResult) -> Claim {
        let (settings, candidate) = (&self.provenance.settings, &result.candidate);
        let screen = settings.screen();
        let swap = all.swaps.iter().find(|swap| (swap.reading, swap.layer) == (result.reading, result.layer));
        let beats_all = candidate.beats_random >= screen.beat_share
            && candidate.beats_characters
            && candidate.beats_length;
        let row = Row {
            effect: match candidate.held_out {
                estimate if estimate.p_adjusted <= screen.false_discovery_rate => Verdict::Passed,
                estimate if estimate.ci[1] < settings.comparison.smallest_effect => Verdict::Failed,
                _ => Verdict::Underpowered,
            },
            wording: if beats_all { Verdict::Passed } else { Verdict::Failed },
            unanimous: result.unanimous.as_ref().map(|subset| subset.verdict).unwrap_or_default(),
            pairings: result
                .pairings
                .iter()
                .take(settings.pairings.len())
                .map(|subset| subset.verdict)
                .collect(),
            lens: None,
            translation: Some(result.translation.verdict),
            reversal: Some(result.reversal.verdict),
            seeds: Some(result.recurrence.as_ref().map_or(Verdict::CouldNotRun, |found| {
                if found.recurs { Verdict::Passed } else { Verdict::Failed }
            })),
            swap: Some(swap.map(|swap| swap.verdict).unwrap_or_default()),
            replications: result.counterparts.iter().map(|counterpart| counterpart.verdict).collect(),
        };
        let past_a_failure = all.readings.iter().any(|own| own.reading == result.reading && own.exploratory);
        Claim {
            statement: format!(
                "Feature {} of block {} carries it, in {}",
                candidate.feature, result.layer, result.reading
            ),
            feature: Some(all.label(result)),
            exploratory: past_a_failure || result.followed_anyway,
            outcomes: row.outcomes(),
        }
    }
}

fn verdict_in(gate: Option<&Gate>, reading: Reading) -> Verdict {
    gate.and_then(|gate| gate.reading(reading)).map(|result| result.verdict).unwrap_or_default()
}

impl Row {
    fn outcomes(mut self) -> Vec<Option<Verdict>> {
        if self.replications.is_empty() {
            self.replications.push(Verdict::CouldNotRun);
        }
        let first = [self.effect, self.wording, self.unanimous].into_iter().chain(self.pairings).map(Some);
        first
            .chain([self.lens, self.translation, self.reversal, self.seeds, self.swap])
            .chain(self.replications.into_iter().map(Some))
            .collect()
    }
}
