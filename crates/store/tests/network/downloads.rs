//! Getting files through redirects, limits and faults.

use std::error::Error as _;
use std::fs;
use std::sync::{Arc, Mutex};

use dissensus_store::{Cache, Error, HubOptions, Pinned, Repository, sha256};

use crate::mock::{FIRST_COMMIT, Fault, TOKEN};
use crate::{WEIGHTS, World, publish, weights, weights_of};

#[test]
fn a_file_behind_a_redirect_has_its_size_without_a_download() {
    let world = World::new();
    let repository = world.open();
    let [large, small] = [WEIGHTS, "inner/table.csv"].map(|file| repository.size(file).unwrap().unwrap());
    assert_eq!((large.bytes, small.bytes, large.destination), (4_096, 3, Some(world.cache())));
    assert_eq!(world.hub.fetched(), ["lab/open/config.json".to_owned()].into());
    assert_eq!(fs::read(repository.file("inner/table.csv").unwrap()).unwrap(), b"a,b");
    assert_eq!(repository.size("inner/table.csv").unwrap().unwrap().destination, None);
}

#[test]
fn a_download_can_be_cancelled_and_made_again() {
    let world = World::new();
    drop(world.open());
    let cancelled =
        weights("lab/open", &HubOptions { is_cancelled: Some(Arc::new(|| true)), ..world.options() });
    assert!(format!("{:?}", cancelled.unwrap_err()).contains("cancelled"));
    assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
}

#[test]
fn follows_a_moved_branch_and_honours_a_revision() {
    let world = World::new();
    assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
    let before = world.open();
    let second = world.hub.push(publish(world.folder.path(), 2));
    assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(2));
    assert_eq!((before.commit(), world.open().commit()), (Some(FIRST_COMMIT), Some(&*second)));

    let at = |revision: &str| HubOptions { revision: Some(revision.into()), ..world.options() };
    for revision in ["v1", FIRST_COMMIT] {
        assert_eq!(weights("lab/open", &at(revision)).unwrap(), weights_of(1));
    }
    for revision in ["v9", "../../elsewhere"] {
        assert!(matches!(weights("lab/open", &at(revision)), Err(Error::NoSuchRevision { .. })));
    }
    assert_eq!(before.optional_file("absent.json").unwrap(), None);
    assert!(matches!(before.file("absent.json"), Err(Error::MissingFile { .. })));
    assert!(matches!(before.file("../secrets"), Err(Error::OutsideRepository { .. })));
}

#[test]
fn a_gated_repository_names_the_remedy_and_opens_with_a_token() {
    let world = World::new();
    for id in ["google/gated", "lab/misspelt"] {
        let message = weights(id, &world.options()).unwrap_err().to_string();
        assert!(message.contains(&format!("{id} is gated")) && message.contains("HF_TOKEN"), "{message}");
    }
    // The CDN refuses a request that carries the token.
    let options = HubOptions { token: Some(TOKEN.into()), ..world.options() };
    assert_eq!(weights("google/gated", &options).unwrap(), weights_of(1));
    assert!(!format!("{options:?}").contains(TOKEN));
}

#[test]
fn a_cut_download_goes_on_from_where_it_was_for_as_long_as_it_advances() {
    let world = World::new();
    world.hub.inject([Fault::Cut, Fault::CutSilently].repeat(3).into_iter().chain([Fault::IgnoreRange]));
    assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
    assert_eq!(world.hub.starts(), [0, 2_048, 3_072, 3_584, 3_840, 3_968, 4_032]);
}

#[test]
fn a_damaged_download_is_fetched_once_more_and_never_kept() {
    let world = World::new();
    world.hub.inject([Fault::Damage; 3]);
    let refusal = weights("lab/open", &world.options()).unwrap_err();
    assert!(refusal.source().unwrap().to_string().contains("damaged"), "{refusal}");
    assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
    assert_eq!(world.hub.starts(), [0; 4]);
}

#[test]
fn a_rate_limit_is_waited_out_wherever_it_falls() {
    // The anchor's size and contents are two requests each, and the weights' one each.
    std::thread::scope(|scope| {
        for allowed in 0..6 {
            scope.spawn(move || {
                let (world, pauses) = (World::new(), Arc::new(Mutex::new(Vec::new())));
                let told = pauses.clone();
                let notice = move |cause: &str, pause| told.lock().unwrap().push((cause.to_owned(), pause));
                world.hub.limit_after(allowed, 2);
                let options = HubOptions { pauses: Some(Arc::new(notice)), ..world.options() };
                assert_eq!(weights("lab/open", &options).unwrap(), weights_of(1));
                let [(cause, pause)] = &pauses.lock().unwrap()[..] else { panic!("not one pause") };
                assert!(cause.contains("429") && pause.as_secs() == 2 && world.hub.refused() == 1, "{cause}");
            });
        }
    });
}

#[test]
fn a_wait_of_hours_is_named_and_not_sat_through() {
    let world = World::new();
    world.hub.limit_after(0, 7_200);
    let refusal = weights("lab/open", &world.options()).unwrap_err();
    assert!(refusal.source().unwrap().to_string().contains("a wait of 7200 s"), "{refusal:?}");
    assert_eq!(world.hub.refused(), 1);
}

#[test]
fn a_rate_limit_on_what_is_cached_does_not_hide_what_is_not() {
    let world = World::new();
    drop(world.open());
    world.hub.limit_after(0, 2);
    let repository = Repository::open("lab/open", Some("config.json"), &world.options()).unwrap();
    assert!(repository.optional_file("inner/table.csv").unwrap().is_some());
}

#[test]
fn a_pinned_file_resumes_and_is_used_only_with_the_right_checksum() {
    let world = World::new();
    let (cache, data) = (Cache::at(world.cache()), world.folder.path().join("data"));
    let url = format!("{}/lab/open/resolve/main/{WEIGHTS}", world.hub.address);
    let pinned = Pinned { url, sha256: sha256(&weights_of(1)) };
    let wrong = Pinned { sha256: sha256(b"other"), ..pinned.clone() };
    assert!(matches!(wrong.get(None, &cache), Err(Error::Checksum { .. })));

    world.hub.inject([Fault::Cut]);
    fs::write(pinned.get(None, &cache).unwrap(), "damaged").unwrap();
    assert_eq!(fs::read(pinned.get(None, &cache).unwrap()).unwrap(), weights_of(1));
    assert_eq!(world.hub.starts(), [0, 0, 2_048, 0]);

    world.hub.set_down(true);
    assert!(pinned.get(None, &cache).is_ok());
    let local = data.join("corpus").join(WEIGHTS);
    dissensus_store::write_atomically(&local, &weights_of(1)).unwrap();
    assert_eq!(pinned.get(Some(&data), &cache).unwrap(), local);
    assert!(matches!(wrong.get(Some(&data), &cache), Err(Error::Checksum { .. })));
}
