//! A link's fields, declared once for the API, the client, import and export.
//!
//! The table in this file generates [`LinkInput`] (what a caller sends), [`StoredFields`] (what a
//! caller is shown), [`FIELDS`] (who may set what) and the code that converts and compares them.

mod codec;
mod declare;
mod patch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::codec::*;
pub use self::declare::{Field, FieldError, Given, Purpose, SetBy};
use self::declare::{Purpose::*, SetBy::*, link_fields};
pub use self::patch::Patch;
use super::rules::RuleJson;
pub use super::time::JsonTime;
use super::{Flags, KeyId, Limits, LinkState, QueryMerge, Spec, TargetPolicy};
use crate::sys::clock::UnixSecs;

link_fields! {
    // Binds each part of a link to the name of its row. A part that is missing here, or that has no
    // row, does not compile. The server itself fills in those that are marked `_`.
    Spec {
        target: url, rules, title, tags, owner, key_id, created_at, updated_at, sync, import_key,
        limits: Limits { starts_at, expires_at, max_clicks, trashed_at, spent: _ },
        flags: Flags {
            active, blocked, status: redirect_status, forward_query, forward_path, ignore_case,
            query_merge, exact_path, ban_target,
        },
        password_hash: _, imported_clicks: _, changed_by: _,
    }

    // name: type in a request => type in a reply = codec { how it differs from `Field::DEFAULT` };
    stored {
        /// Where the link leads. It is required unless `redirect_status` is 410.
        #[schemars(example = &"https://example.com/")]
        url: Patch<String> => Option<String> = URL, { set_by: Anyone, reroutes: true };
        title: Patch<String> => Option<String> = TITLE, {};
        tags: Patch<Vec<String>> => Vec<String> = TAGS, {};
        starts_at: Patch<JsonTime> => Option<JsonTime> = OPTIONAL_TIME, {};
        expires_at: Patch<JsonTime> => Option<JsonTime> = OPTIONAL_TIME, { set_by: Anyone };
        #[schemars(range(min = 1))]
        max_clicks: Patch<u64> => Option<u64> = COUNT, {};
        active: Patch<bool> => bool = SWITCH, {};
        blocked: Patch<bool> => bool = SWITCH, { set_by: Moderator };
        #[schemars(extend("enum" = [301, 302, 303, 307, 308, 410, null]))]
        redirect_status: Patch<u16> => u16 = STATUS, { reroutes: true };
        forward_query: Patch<bool> => bool = SWITCH, { reroutes: true };
        forward_path: Patch<bool> => bool = SWITCH, { reroutes: true };
        ignore_case: Patch<bool> => bool = SWITCH, { reroutes: true };
        owner: Option<String> => String = OWNER, { set_by: Admin, purpose: History };
        /// The key that made the link.
        key_id: Patch<KeyId> => Option<KeyId> = KEY_ID, { set_by: Admin, purpose: History };
        created_at: Option<JsonTime> => JsonTime = TIME, { set_by: Admin, purpose: History };
        updated_at: Option<JsonTime> => JsonTime = TIME, { set_by: Admin, purpose: History };
        /// Tried in order, before `url`.
        rules: Patch<Vec<RuleJson>> => Vec<RuleJson> = RULES, { reroutes: true };
        /// With `forward_query`: whose value wins for a name in both queries.
        query_merge: Patch<QueryMerge> => QueryMerge = QUERY_MERGE, { reroutes: true };
        /// No punctuation is trimmed from the path, and `forward_path` keeps every slash.
        exact_path: Patch<bool> => bool = SWITCH, { reroutes: true };
        /// The name of the owner's synced list that the link belongs to.
        sync: Patch<String> => Option<String> = LABEL, { purpose: Label };
        /// Without an alias, a create returns the owner's link that was made with the same key.
        import_key: Patch<String> => Option<String> = LABEL, { purpose: Label };
        /// When the link was moved to the trash.
        trashed_at: Patch<JsonTime> => Option<JsonTime> = OPTIONAL_TIME, { set_by: Admin, reroutes: true };
        /// With `blocked`: only an admin can shorten the link's targets again.
        ban_target: Patch<bool> => bool = SWITCH, { set_by: Moderator };
    }

    // These are not stored as they are sent. They reach the service as `InputOnlyFields`.
    input_only {
        /// The code to use in place of a generated one.
        alias: Option<String>, { set_by: Anyone, purpose: Placement };
        domain: Option<String>, { purpose: Placement };
        /// The alias ends in a query, which a visitor's must equal.
        match_query: Option<bool>, { purpose: Placement };
        /// How many characters a generated code has.
        #[schemars(range(min = 7, max = 22))]
        code_length: Option<u8>, { purpose: Placement };
        /// What to do if the owner has a live link to this URL on this domain.
        if_exists: Option<IfExists>, { purpose: Placement };
        /// In place of `expires_at`.
        #[schemars(range(min = 1))]
        ttl_days: Option<u64>, { set_by: Anyone };
        /// In place of `expires_at`.
        #[schemars(range(min = 1))]
        ttl_seconds: Option<u64>, { set_by: Anyone };
        password: Patch<String>, {};
        /// An Argon2 hash in PHC form, in place of `password`.
        password_hash: Patch<String>, { set_by: Admin };
        /// The total so far.
        clicks: Option<u64>, { set_by: Admin, purpose: History };
    }
}

impl StoredFields {
    /// Returns the state of a link with this many clicks.
    pub fn state(&self, clicks: u64, now: UnixSecs) -> LinkState {
        let [starts_at, expires_at, trashed_at] =
            [self.starts_at, self.expires_at, self.trashed_at].map(|time| time.map(|it| it.0));
        let limits = Limits {
            starts_at,
            expires_at,
            trashed_at,
            max_clicks: self.max_clicks,
            spent: clicks,
        };
        LinkState::of(
            Flags { active: self.active, blocked: self.blocked, ..Flags::default() },
            limits,
            now,
        )
    }
}

/// What a create does if the owner has a live link to the same target on the domain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum IfExists {
    #[default]
    Create,
    Reject,
    Reuse,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_were_opened_are_open_to_anonymous_callers() {
        assert_eq!(Field::DEFAULT.set_by, KeyHolder);
        let open = FIELDS.iter().filter(|field| field.set_by == Anyone).map(|field| field.name);
        assert!(open.eq(["url", "expires_at", "alias", "ttl_days", "ttl_seconds"]));
    }
}
