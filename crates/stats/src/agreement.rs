//! How far readers agree, beyond what chance would give.

/// Cohen's kappa of two readers, from the two labels that they gave each item.
///
/// It is undefined where there is no item, or where both gave one and the same label to all.
///
/// ```
/// use dissensus_stats::cohen_kappa;
///
/// assert_eq!(cohen_kappa(&[("a", "a"), ("a", "a"), ("b", "b"), ("a", "b")]), Some(0.5));
/// assert_eq!(cohen_kappa(&[("a", "a"), ("a", "a")]), None);
/// ```
pub fn cohen_kappa<T: PartialEq>(labels: &[(T, T)]) -> Option<f64> {
    let items = labels.len() as f64;
    let agreeing = labels.iter().filter(|(first, second)| first == second).count() as f64;
    let by_chance: f64 = tally(labels.iter().map(|(first, _)| first))
        .map(|(label, count)| count * labels.iter().filter(|(_, second)| second == label).count() as f64)
        .sum();
    (by_chance < items * items).then(|| (agreeing * items - by_chance) / (items * items - by_chance))
}

/// Krippendorff's alpha for unordered labels, from the labels that each item got. Unlike Fleiss's
/// kappa, it lets readers miss items.
///
/// Items with fewer than two labels are left out. It is undefined unless the rest hold two kinds of label.
pub fn krippendorff_alpha<T: PartialEq>(items: &[Vec<T>]) -> Option<f64> {
    let items = || items.iter().filter(|labels| labels.len() > 1);
    let observed: f64 = items().map(|labels| disagreement(labels.iter())).sum();
    (items().count() > 0)
        .then(|| disagreement(items().flatten()))
        .filter(|&expected| expected > 0.0)
        .map(|expected| 1.0 - observed / expected)
}

/// The ordered pairs of unlike labels, over one less than the number of labels.
fn disagreement<'a, T: PartialEq + 'a>(labels: impl Iterator<Item = &'a T>) -> f64 {
    let (all, alike) =
        tally(labels).fold((0.0, 0.0), |(all, alike), (_, count)| (all + count, alike + count * count));
    (all * all - alike) / (all - 1.0)
}

fn tally<'a, T: PartialEq + 'a>(labels: impl Iterator<Item = &'a T>) -> impl Iterator<Item = (&'a T, f64)> {
    let mut counts: Vec<(&T, f64)> = Vec::new();
    for label in labels {
        match counts.iter_mut().find(|(known, _)| *known == label) {
            Some((_, count)) => *count += 1.0,
            None => counts.push((label, 1.0)),
        }
    }
    counts.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_item(readers: &[&str]) -> Vec<Vec<u8>> {
        let labels = |item| readers.iter().map(move |reader| reader.as_bytes()[item]);
        (0..readers[0].len()).map(|item| labels(item).filter(|&label| label != b'.').collect()).collect()
    }

    #[test]
    fn both_match_statsmodels() {
        let items = by_item(&["11200022002100211100", "10222022022000012220", "11220020102112112100"]);
        let first_two: Vec<_> = items.iter().map(|labels| (labels[0], labels[1])).collect();
        // From `cohens_kappa` and `fleiss_kappa` in statsmodels 0.15.
        let (cohen, fleiss) = (0.323_308_270_676_691_77, 0.317_607_413_647_851_8);
        assert!((cohen_kappa(&first_two).unwrap() - cohen).abs() < 1e-12);
        // Where none of n labels is missing, 1 - alpha is (1 - Fleiss's kappa) (n - 1) / n.
        assert!((krippendorff_alpha(&items).unwrap() - (1.0 - (1.0 - fleiss) * 59.0 / 60.0)).abs() < 1e-12);
    }

    #[test]
    fn alpha_matches_krippendorff_s_own_example_with_missing_labels() {
        let items = by_item(&["123321412...", "1233224125.3", ".3332342251.", "12332441251."]);
        assert!((krippendorff_alpha(&items).unwrap() - 0.743).abs() < 5e-4);
    }

    #[test]
    fn what_is_undefined_is_none() {
        assert_eq!(cohen_kappa::<u8>(&[]), None);
        assert_eq!(cohen_kappa(&[(1, 2), (1, 2)]), Some(0.0));
        assert_eq!(cohen_kappa(&[(1, 2), (2, 1)]), Some(-1.0));
        assert_eq!(krippendorff_alpha::<u8>(&[]), None);
        assert_eq!(krippendorff_alpha(&[vec![1], vec![2]]), None);
        assert_eq!(krippendorff_alpha(&[vec![1, 1], vec![2]]), None);
    }
}
