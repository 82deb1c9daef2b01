//! What a row of the field table says, and the macro that turns the table into code.

/// What the table says about one field.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its name in JSON.
    pub name: &'static str,
    pub set_by: SetBy,
    pub purpose: Purpose,
    /// Changing it can change where a path leads, so the change is checked for redirect loops.
    pub reroutes: bool,
}

impl Field {
    /// What a row means where it says nothing. A new field is thus closed to anonymous callers.
    pub const DEFAULT: Self =
        Self { name: "", set_by: SetBy::KeyHolder, purpose: Purpose::Setting, reroutes: false };
}

/// Who may give a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetBy {
    Anyone,
    /// An anonymous caller may send only `null`.
    KeyHolder,
    /// An admin or an editor. Others may send only `null` or the default.
    Moderator,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It says how the link behaves. Two links are the same if all their settings are.
    Setting,
    /// It says which import or synced list made the link.
    Label,
    /// It records the link's past.
    History,
    /// It says where a create puts the link, and so cannot be edited.
    Placement,
}

/// What an input holds for a field that it does not leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    Null,
    /// The value that the field has if it is left out.
    Default,
    Other,
}

/// A field, and why its value was refused. `cause` is worded to follow the field's name.
#[derive(Debug)]
pub struct FieldError {
    pub field: &'static str,
    pub cause: String,
}

macro_rules! link_fields {
    (
        Spec $parts:tt
        stored { $(
            $(#[doc = $doc:literal])* $(#[schemars $schema:tt])?
            $name:ident: $input:ty => $shown:ty = $codec:expr, { $($key:ident: $value:expr),* };
        )* }
        input_only { $(
            $(#[$only_attribute:meta])*
            $only:ident: $only_input:ty, { $($only_key:ident: $only_value:expr),* };
        )* }
    ) => {
        /// Every field, in the order of the table.
        pub const FIELDS: &[Field] = &[
            $(Field { name: stringify!($name), $($key: $value,)* ..Field::DEFAULT },)*
            $(Field { name: stringify!($only), $($only_key: $only_value,)* ..Field::DEFAULT },)*
        ];

        /// A link's fields as a caller gives them, for a create or an edit.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct LinkInput {
            $(
                $(#[doc = $doc])* $(#[schemars $schema])?
                #[serde(skip_serializing_if = "patch::Member::is_absent")]
                pub $name: $input,
            )*
            $(
                $(#[$only_attribute])*
                #[serde(skip_serializing_if = "patch::Member::is_absent")]
                pub $only: $only_input,
            )*
        }

        /// What is left of a [`LinkInput`] once its stored fields have been applied.
        pub struct InputOnlyFields {
            $(pub $only: $only_input,)*
        }

        /// A link's stored fields as a caller is shown them.
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        pub struct StoredFields {
            $($(#[doc = $doc])* pub $name: $shown,)*
        }

        impl StoredFields {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];
        }

        impl From<Spec> for StoredFields {
            #[deny(unused_variables)]
            fn from(spec: Spec) -> Self {
                let Spec $parts = spec;
                Self { $($name: ($codec.show)($name)),* }
            }
        }

        impl Spec {
            /// Returns the stored fields in which two links differ.
            #[allow(unused_variables)]
            pub fn differences(&self, other: &Self) -> impl Iterator<Item = &'static Field> + use<> {
                let differs = [$({ let Spec $parts = self; $name } != { let Spec $parts = other; $name }),*];
                FIELDS.iter().zip(differs).filter_map(|(field, differs)| differs.then_some(field))
            }
        }

        impl LinkInput {
            /// Returns the fields that are not left out.
            pub fn given(&self) -> impl Iterator<Item = (&'static Field, Given)> + use<> {
                use patch::Member;
                static DEFAULTS: std::sync::LazyLock<StoredFields> =
                    std::sync::LazyLock::new(|| Spec::blank().into());
                let given = [
                    $(self.$name.given((&DEFAULTS.$name).into()),)*
                    $(self.$only.given(None),)*
                ];
                FIELDS.iter().zip(given).filter_map(|(field, given)| Some((field, given?)))
            }

            /// Hashes the settings, so that two inputs for the same link have the same hash. A
            /// default counts as left out.
            pub fn hash_settings(&self, hasher: &mut impl std::hash::Hasher) {
                use std::hash::Hash;
                for (field, given) in self.given() {
                    if field.purpose == Purpose::Setting && given == Given::Other {
                        hasher.write(field.name.as_bytes());
                        match field.name {
                            $(stringify!($name) => self.$name.hash(hasher),)*
                            $(stringify!($only) => self.$only.hash(hasher),)*
                            _ => {}
                        }
                    }
                }
            }

            /// Validates the stored fields that are given, and writes them to `spec`.
            #[allow(unused_variables)]
            pub fn apply(
                self,
                spec: &mut Spec,
                policy: &dyn TargetPolicy,
            ) -> Result<InputOnlyFields, FieldError> {
                let Spec $parts = spec;
                $(
                    match Patch::from(self.$name) {
                        Patch::Absent => {}
                        Patch::Null => *$name = { let Spec $parts = Spec::blank(); $name },
                        Patch::Set(value) => {
                            let read = ($codec.read)(value, policy);
                            *$name = read.map_err(|cause| FieldError { field: stringify!($name), cause })?;
                        }
                    }
                )*
                Ok(InputOnlyFields { $($only: self.$only),* })
            }

            /// Validates the stored fields that are given, and returns a new link that has them.
            pub fn create(
                self,
                owner: &str,
                now: crate::sys::clock::UnixSecs,
                policy: &dyn TargetPolicy,
            ) -> Result<(Spec, InputOnlyFields), FieldError> {
                let mut spec = Spec::new(crate::link::Target::none(), owner, now);
                self.apply(&mut spec, policy).map(|rest| (spec, rest))
            }
        }
    };
}

pub(super) use link_fields;
