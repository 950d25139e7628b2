//! What the cache serves without the Hub, without locks, and to several at once.

use std::fs;

use dissensus_store::{Error, HubOptions, Repository, sha256};

use crate::mock::{Fault, TOKEN, xet_hash};
use crate::{WEIGHTS, World, damage, weights, weights_of};

#[test]
fn it_serves_offline_and_through_an_outage_and_says_why_a_file_is_lacking() {
    let world = World::new();
    let (online, offline) = (world.options(), HubOptions { offline: true, ..world.options() });
    assert!(matches!(weights("lab/open", &offline), Err(Error::NotCached { .. })));
    weights("lab/open", &online).unwrap();
    assert_eq!(world.open().optional_file("absent.json").unwrap(), None);
    world.hub.set_down(true);
    let [offline, online] = [offline, online].map(|options| {
        assert_eq!(weights("lab/open", &options).unwrap(), weights_of(1));
        let repository = Repository::open("lab/open", Some("config.json"), &options).unwrap();
        assert_eq!(repository.size(WEIGHTS).unwrap().unwrap().bytes, 4_096);
        assert!(matches!(repository.file("absent.json"), Err(Error::MissingFile { .. })));
        repository.file("inner/table.csv")
    });
    assert!(matches!((offline, online), (Err(Error::NotCached { .. }), Err(Error::Download { .. }))));
}

#[test]
fn a_gated_model_that_another_user_fetched_serves() {
    let world = World::new();
    weights("google/gated", &HubOptions { token: Some(TOKEN.into()), ..world.options() }).unwrap();
    let repository = Repository::open("google/gated", Some("config.json"), &world.options()).unwrap();
    assert_eq!(repository.optional_file("absent.json").unwrap(), None);
    assert_eq!(fs::read(repository.file(WEIGHTS).unwrap()).unwrap(), weights_of(1));
    assert!(matches!(repository.file("inner/table.csv"), Err(Error::Gated { .. })));
}

#[test]
fn it_needs_no_locks() {
    let world = World::new();
    dissensus_store::write_atomically(&world.cache().join(".locks"), b"").unwrap();
    for _ in 0..2 {
        assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
    }
    assert_eq!(world.hub.starts(), [0]);
}

#[test]
fn several_at_once_share_one_download() {
    let world = World::new();
    world.hub.inject([Fault::Cut]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1)));
        }
    });
    assert_eq!(world.hub.starts(), [0, 2_048]);
}

#[test]
fn a_file_that_has_changed_is_refused_in_both_layouts_and_fetched_again_once_deleted() {
    for is_shared in [false, true] {
        let world = World::new();
        let file = world.open().file(WEIGHTS).unwrap();
        if is_shared {
            let blob = world.cache().join("models--lab--open/blobs").join(sha256(&weights_of(1)));
            let hash = xet_hash(&weights_of(1));
            let stored = format!("blobs/{hash:.2}/{hash}");
            dissensus_store::write_atomically(&world.cache().join(&stored), &weights_of(1)).unwrap();
            fs::remove_file(&blob).unwrap();
            std::os::unix::fs::symlink(format!("../../{stored}"), blob).unwrap();
            assert_eq!(world.open().file(WEIGHTS).unwrap(), file);
        }
        damage(&file);
        let Err(Error::DamagedDownload { blob, .. }) = world.open().file(WEIGHTS) else { panic!("accepted") };
        assert_eq!(blob, file.canonicalize().unwrap());
        fs::remove_file(blob).unwrap();
        assert_eq!(weights("lab/open", &world.options()).unwrap(), weights_of(1));
    }
}
