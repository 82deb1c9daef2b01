//! Each workload meets each fault at each of its disk operations.
//!
//! `SIMULATION_SEEDS=60 cargo test --release --test it durability::crashes -- --nocapture` is the long run.

use std::sync::Arc;

use shorthop::store::disk::Disk;
use shorthop::store::{Committed, Create, Outcome, StoreEngine, StoreOptions, Transaction};

use super::disk::{Fault, SimulatedDisk};
use super::model::{Model, options, spec};

const STEPS: usize = 48;
const FAULTS: [Fault; 4] = [Fault::PowerCut, Fault::Kill, Fault::NoSpace, Fault::IoError];

/// Runs one process's life. Only a planned fault may keep it from opening.
fn live(model: &mut Model, disk: &SimulatedDisk, steps: usize) -> Result<bool, String> {
    let Some(mut running) = model.recover(disk)? else { return Ok(false) };
    model.work(&mut running, steps).map(|()| true)
}

fn run(seed: u64, at: usize, fault: Fault, prepare: fn(&SimulatedDisk)) -> Result<(), String> {
    let disk = SimulatedDisk::new(seed << 32 | (at as u64) << 2 | fault as u64);
    let mut model = Model::new(seed);
    prepare(&disk);
    disk.plan(at, fault);
    live(&mut model, &disk, STEPS)?;
    if fault == Fault::PowerCut {
        disk.cut_power()
    } else {
        disk.restart()
    }
    // Recovery is struck too, or the work soon after it.
    disk.plan(at * 7 % 23, FAULTS[at / 3 % 4]);
    live(&mut model, &disk, 6)?;
    for steps in [4, 0] {
        disk.cut_power();
        if !live(&mut model, &disk, steps)? {
            return Err("the store does not open on a sound disk".into());
        }
    }
    Ok(())
}

/// Gives the number of points tried.
fn simulate(seed: u64, faults: &[Fault], prepare: fn(&SimulatedDisk)) -> Result<usize, String> {
    let undisturbed = SimulatedDisk::new(seed);
    live(&mut Model::new(seed), &undisturbed, STEPS)?;
    for at in 0..undisturbed.operations() {
        for fault in faults {
            run(seed, at, *fault, prepare)
                .map_err(|error| format!("seed {seed}, {fault:?} at operation {at}: {error}"))?;
        }
    }
    Ok(undisturbed.operations() * faults.len())
}

#[test]
fn nothing_acknowledged_is_lost_at_any_crash_point() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let points: usize = (0..seeds).map(|seed| simulate(seed, &FAULTS, |_| {}).unwrap()).sum();
    println!("{points} crash points tried in {seeds} workloads, with nothing lost");
    assert!(points > 300 * seeds as usize);
}

#[test]
fn the_simulated_workloads_change_format_on_the_way() {
    for seed in 0..2 {
        let (disk, mut model) = (SimulatedDisk::new(seed), Model::new(seed));
        let mut running = model.recover(&disk).unwrap().unwrap();
        assert_eq!(running.engine.shared().snapshot().format(), 1);
        model.work(&mut running, STEPS).unwrap();
        assert_eq!(running.engine.shared().snapshot().format(), 2, "seed {seed}");
    }
}

#[test]
fn many_simulated_recoveries_start_from_a_checkpoint() {
    for seed in 0..2 {
        let resumes = |steps: &usize| {
            let (disk, mut model) = (SimulatedDisk::new(seed), Model::new(seed));
            live(&mut model, &disk, *steps).unwrap();
            live(&mut model, &disk, 0).unwrap();
            model.resumptions > 0
        };
        assert!((0..STEPS).filter(resumes).count() > STEPS / 8, "seed {seed}");
    }
}

#[test]
fn simulation_fails_without_the_sync_before_an_answer() {
    let failure = simulate(0, &[Fault::PowerCut], SimulatedDisk::skip_log_syncs).unwrap_err();
    assert!(failure.contains("found") || failure.contains("damaged"), "{failure}");
}

#[test]
fn a_crash_while_a_damaged_last_batch_is_cut_off_does_not_free_its_code_or_id() {
    let open = |disk: &SimulatedDisk| {
        StoreEngine::open(
            Arc::new(disk.clone()),
            StoreOptions { segment_bytes: 1 << 20, ..options() },
        )
    };
    let generate = |disk: &SimulatedDisk| {
        let create = Create::new(0, None, spec("https://example.com/")).into();
        let mut results =
            open(disk).unwrap().commit([Transaction::new(vec![create], 1)].into_iter());
        let Some(Ok(Committed::Decided(mut outcomes))) = results.pop() else { panic!() };
        let Some(Outcome::Created(link)) = outcomes.pop() else { panic!() };
        link
    };
    for (at, fault) in (0..20).flat_map(|at| FAULTS.map(|fault| (at, fault))) {
        let disk = SimulatedDisk::new(at as u64);
        let lost = generate(&disk);
        let mut log = disk.open("links-00000001.log").unwrap();
        log.write_at(b"damage", log.contents().metadata().unwrap().len() - 6).unwrap();
        log.sync().unwrap();
        disk.plan(at, fault);
        drop(open(&disk));
        disk.cut_power();
        let next = generate(&disk);
        assert!(next.code != lost.code && next.id > lost.id, "{fault:?} at operation {at}");
    }
}
