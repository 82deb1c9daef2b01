//! Stats summed over two pipelines that exchange totals, as the nodes of a cluster do.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use shorthop::analytics::{
    Analytics, AnalyticsConfig, Click, Interval, NodeTotal, OtherNodes, StatsQuery,
};

use super::{FIREFOX, OneOwner};

const START: u64 = 1_704_067_200;

/// One node's totals, by key and day.
#[derive(Default)]
struct SharedTotals(Mutex<BTreeMap<(Vec<u8>, i64), NodeTotal>>);

impl SharedTotals {
    /// Returns the number of totals sent.
    fn receive(&self, from: &Analytics, all: bool) -> usize {
        let mut count = 0;
        let mut store = |totals: Vec<NodeTotal>| {
            count += totals.len();
            let rows = totals.into_iter().map(|total| ((total.key.clone(), total.period), total));
            self.0.lock().extend(rows);
            true
        };
        assert!(from.send_totals(all, &mut store).unwrap());
        count
    }
}

impl OtherNodes for SharedTotals {
    fn totals(
        &self,
        keys: &[Vec<u8>],
        periods: &[RangeInclusive<i64>; 3],
    ) -> Result<Vec<(i64, NodeTotal)>, String> {
        let rows = self.0.lock();
        let wanted = |total: &&NodeTotal| {
            keys.contains(&total.key) && periods.iter().any(|it| it.contains(&total.period))
        };
        Ok(rows.values().filter(wanted).map(|total| (2, total.clone())).collect())
    }
}

fn feed(analytics: &Analytics, time: u64, links: impl IntoIterator<Item = u64>) {
    let mut producer = analytics.producer();
    for link in links {
        assert!(producer.try_record(&Click {
            link,
            time,
            user_agent: FIREFOX.as_bytes(),
            ..Click::default()
        }));
    }
    analytics.wait_until_idle();
}

#[test]
fn stats_add_another_nodes_totals_once_however_often_they_are_sent() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let start = |node: usize| {
        Analytics::start(AnalyticsConfig::new(folders[node].path()), Arc::new(OneOwner))
    };
    let (here, there) = (start(0).unwrap(), start(1).unwrap());
    let table = Arc::new(SharedTotals::default());
    let report = || {
        let (interval, zone) = (Interval::Day, jiff::tz::TimeZone::UTC);
        here.report(&StatsQuery { from: START, to: START + 200_000, interval, zone }).unwrap()
    };
    let of_link = |link| {
        let mut report = report();
        report.add_links(&[link]).unwrap();
        report.finish()
    };
    feed(&there, START, 0..20_000);
    feed(&there, START, (0..20_000).step_by(2));
    here.include_other_nodes(table.clone());
    there.include_other_nodes(Arc::new(SharedTotals::default()));
    assert_eq!(
        table.receive(&there, true),
        20_005,
        "each link, the misses, and the day and hour of the owner and of everyone"
    );

    feed(&here, START, [7, 7, 9]);
    feed(&there, START + 86_400, [7, 9, 9, 9]);
    assert!(!there.send_totals(false, &mut |_| false).unwrap());
    assert_eq!(table.receive(&there, false), 6, "what changed, kept through the failure");
    assert_eq!(table.receive(&there, false), 0);
    table.receive(&there, true);

    let link = of_link(7);
    assert_eq!((link.series[0].humans, link.series[1].humans, link.browsers[0].clicks), (3, 1, 4));
    let owner = report().of_owner(Some("owner")).unwrap();
    let top: Vec<_> = owner.top_links.links.iter().map(|top| (top.link, top.humans)).collect();
    assert_eq!((owner.clicks, &top[..2]), (30_007, &[(9, 5), (7, 4)][..]));

    there.delete_link(9);
    there.stop();
    table.receive(&there, false);
    assert_eq!((of_link(9).clicks, report().of_owner(None).unwrap().clicks), (1, 30_003));
    here.stop();
}
