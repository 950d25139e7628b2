//! Dates as people type them.

use dissensus_corpus::{Control, Corpus, Passage, Values};
use proptest::prelude::*;

use crate::assert_names;

fn dated(date: &str) -> Passage {
    Passage { date: Some(date.into()), ..Passage::new(date, "Milk?", "No.") }
}

#[test]
fn years_are_read_as_people_type_them_and_never_guessed() {
    let of_1069 = "1069|c. 1069|ca.1069?|[1069]|1069-71|1069–1071|1069/70|1069-02-03|3/2/1069|03.02.1069|3rd Feb. 1069|\
        February 3, 1069|1069-02-03T10:30:00Z|1069.0|１０６９年2月|约1069年前后|A.D. 1069|spring 1069";
    of_1069.split('|').for_each(|date| assert_eq!(dated(date).year(), Some(1069), "{date}"));
    for date in ["44 BC", "44 B.C.E.", "-44", "15 March 44 BC", "44-43 BCE", "公元前44年", "前44年"] {
        assert_eq!(dated(date).year(), Some(-44), "{date}");
    }
    assert_eq!(["819", "3/2/819", "AD 9"].map(|date| dated(date).year()), [819, 819, 9].map(Some));
    for date in [
        "3/2/69",
        "69",
        "11th c.",
        "5th c. BC",
        "熙宁2年",
        "AH 461",
        "1,069",
        "45123",
        "before 1069",
        "1069年前",
    ] {
        let corpus = Corpus::new(vec![dated("1070"), dated("n.d."), dated(date)]).unwrap();
        assert_eq!(Control::Date.values(corpus.passages()), Values::Amounts(vec![Some(1070.0), None, None]));
        assert_eq!(
            Vec::from_iter(corpus.with_controls(&[Control::Date]).unwrap().unreadable_dates()),
            [date]
        );
    }
    assert_names(
        Corpus::new(vec![dated("1070")]).unwrap().with_controls(&[Control::Genre]),
        &["no passage has a genre"],
    );
}

#[test]
fn dates_within_one_year_are_told_apart_by_month_and_reigns_by_name() {
    let gap = |dates: [&str; 2]| Control::Date.values(&dates.map(dated)).gap([0, 1]).unwrap();
    for later in ["2020-09-03", "3 Sept. 2020", "September 2020", "25/9/2020", "9/25/2020", "2020年9月"] {
        assert!((gap(["2020-03-14", later]) - 0.5).abs() < 1e-9, "{later}");
    }
    assert_eq!([gap(["熙宁", "元祐"]), gap(["熙宁", "熙宁"])], [1.0, 0.0]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_year_is_one_of_the_numbers_typed(date in "[0-9 ./:cbad年前-]{0,14}") {
        let numbers: Vec<i32> = date.split(|c: char| !c.is_ascii_digit()).filter_map(|run| run.parse().ok()).collect();
        prop_assert!(dated(&date).year().is_none_or(|year| numbers.contains(&year.abs())));
    }
}
