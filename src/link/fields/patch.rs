//! A member of a JSON merge patch (RFC 7396), which tells `null` from a missing member.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::declare::Given;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Patch<T> {
    /// Leaves the field as it is.
    #[default]
    Absent,
    /// Resets the field to its default.
    Null,
    Set(T),
}

impl<T> Patch<T> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn value(&self) -> Option<&T> {
        if let Self::Set(value) = self { Some(value) } else { None }
    }

    /// Writes the value to `field`, after `read` has validated it.
    pub fn apply<U: Default, E>(
        self,
        field: &mut U,
        read: impl FnOnce(T) -> Result<U, E>,
    ) -> Result<(), E> {
        match self {
            Self::Absent => {}
            Self::Null => *field = U::default(),
            Self::Set(value) => *field = read(value)?,
        }
        Ok(())
    }
}

/// `None` leaves the field as it is.
impl<T> From<Option<T>> for Patch<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Self::Set)
    }
}

impl<T: Serialize> Serialize for Patch<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Patch<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Null, Self::Set))
    }
}

impl<T: JsonSchema> JsonSchema for Patch<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

/// The type of a field in a request: a [`Patch`], or an `Option` where `null` means "left out".
pub(super) trait Member<T>: Into<Patch<T>> {
    fn as_patch(&self) -> Patch<&T>;

    fn is_absent(&self) -> bool {
        self.as_patch().is_absent()
    }

    fn given(&self, default: Option<&T>) -> Option<Given>
    where
        T: PartialEq,
    {
        match self.as_patch() {
            Patch::Absent => None,
            Patch::Null => Some(Given::Null),
            Patch::Set(value) if Some(value) == default => Some(Given::Default),
            Patch::Set(_) => Some(Given::Other),
        }
    }
}

impl<T> Member<T> for Option<T> {
    fn as_patch(&self) -> Patch<&T> {
        self.as_ref().into()
    }
}

impl<T> Member<T> for Patch<T> {
    fn as_patch(&self) -> Patch<&T> {
        if let Self::Null = self { Patch::Null } else { self.value().into() }
    }
}
