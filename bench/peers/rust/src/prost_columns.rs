//! Messages that are compiled in: prost decodes each into a reused struct, from which Arrow's builders take it.

use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBufferBuilder;
use arrow_schema::{Field, Fields};
use prost::Message;

use crate::Result;
use crate::decoders::{Decoder, after_indexes, first_message};

trait Column {
    type Value;
    const IS_OPTIONAL: bool = false;
    fn with_rows(rows: usize) -> Self;
    fn push(&mut self, value: &Self::Value);
    /// Also for the fields of a message that is absent.
    fn push_null(&mut self);
    fn into_array(self) -> ArrayRef;
}

/// A column whose values go to one builder.
macro_rules! column {
    ($column:ty, $value:ty, $new:expr, |$this:ident| $builder:expr, |$item:ident| $stored:expr) => {
        impl Column for $column {
            type Value = $value;
            fn with_rows(rows: usize) -> Self {
                ($new)(rows)
            }
            #[inline]
            fn push(&mut self, $item: &$value) {
                let $this = self;
                $builder.append_value($stored)
            }
            #[inline]
            fn push_null(&mut self) {
                let $this = self;
                $builder.append_null()
            }
            fn into_array(mut self) -> ArrayRef {
                let $this = &mut self;
                Arc::new($builder.finish())
            }
        }
    };
}

fn strings(rows: usize) -> StringBuilder {
    StringBuilder::with_capacity(rows, 32 * rows)
}

column!(StringBuilder, String, strings, |builder| builder, |text| text);
column!(BooleanBuilder, bool, Self::with_capacity, |builder| builder, |value| *value);
column!(Int32Builder, i32, Self::with_capacity, |builder| builder, |value| *value);
column!(Int64Builder, i64, Self::with_capacity, |builder| builder, |value| *value);
column!(Float64Builder, f64, Self::with_capacity, |builder| builder, |value| *value);

#[derive(Message)]
struct Timestamp {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

type Times = TimestampMicrosecondBuilder;

column!(Times, Timestamp, |rows| Self::with_capacity(rows).with_timezone("+00:00"), |builder| builder, |time| {
    time.seconds * 1_000_000 + i64::from(time.nanos / 1000)
});

struct Optional<C>(C);

impl<C: Column> Column for Optional<C> {
    type Value = Option<C::Value>;
    const IS_OPTIONAL: bool = true;
    fn with_rows(rows: usize) -> Self {
        Self(C::with_rows(rows))
    }
    #[inline]
    fn push(&mut self, value: &Self::Value) {
        match value {
            Some(value) => self.0.push(value),
            None => self.0.push_null(),
        }
    }
    fn push_null(&mut self) {
        self.0.push_null()
    }
    fn into_array(self) -> ArrayRef {
        self.0.into_array()
    }
}

struct List<C>(OffsetBufferBuilder<i32>, C);

impl<C: Column> Column for List<C> {
    type Value = Vec<C::Value>;
    fn with_rows(rows: usize) -> Self {
        Self(OffsetBufferBuilder::new(rows), C::with_rows(4 * rows))
    }
    #[inline]
    fn push(&mut self, items: &Self::Value) {
        self.0.push_length(items.len());
        items.iter().for_each(|item| self.1.push(item));
    }
    fn push_null(&mut self) {
        self.0.push_length(0)
    }
    fn into_array(self) -> ArrayRef {
        let items = self.1.into_array();
        let field = Field::new_list_field(items.data_type().clone(), false);
        Arc::new(ListArray::new(Arc::new(field), self.0.finish(), items, None))
    }
}

macro_rules! enumeration {
    ($column:ident, $symbols:expr) => {
        struct $column(StringBuilder);
        column!($column, i32, |rows| Self(strings(rows)), |column| column.0, |number| $symbols[*number as usize]);
    };
}

macro_rules! message {
    ($message:ident, $column:ident, $(#[$encoding:meta] $name:ident: $field:ty,)*) => {
        #[derive(Message)]
        struct $message {
            $(#[$encoding] $name: <$field as Column>::Value,)*
        }

        struct $column {
            presence: NullBufferBuilder,
            $($name: $field,)*
        }

        impl Column for $column {
            type Value = $message;
            fn with_rows(rows: usize) -> Self {
                Self { presence: NullBufferBuilder::new(rows), $($name: <$field>::with_rows(rows),)* }
            }
            fn push(&mut self, message: &$message) {
                self.presence.append_non_null();
                $(self.$name.push(&message.$name);)*
            }
            fn push_null(&mut self) {
                self.presence.append_null();
                $(self.$name.push_null();)*
            }
            fn into_array(mut self) -> ArrayRef {
                let children = vec![$((stringify!($name), <$field>::IS_OPTIONAL, self.$name.into_array()),)*];
                struct_of(children, &mut self.presence)
            }
        }
    };
}

fn struct_of(children: Vec<(&str, bool, ArrayRef)>, presence: &mut NullBufferBuilder) -> ArrayRef {
    let fields: Fields = children
        .iter()
        .map(|(name, nullable, array)| Field::new(*name, array.data_type().clone(), *nullable))
        .collect();
    Arc::new(StructArray::new(fields, children.into_iter().map(|(_, _, array)| array).collect(), presence.finish()))
}

struct Compiled<C: Column> {
    message: C::Value,
    columns: C,
    capacity: usize,
}

impl<C: Column<Value: Message + Default>> Compiled<C> {
    fn new(capacity: usize) -> Self {
        Self { message: C::Value::default(), columns: C::with_rows(capacity), capacity }
    }
}

trait Root {
    fn push(&mut self, bytes: &[u8]) -> Result<()>;
    fn flush(&mut self) -> RecordBatch;
}

impl<C: Column<Value: Message + Default>> Root for Compiled<C> {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.message.clear();
        self.message.merge(bytes)?;
        self.columns.push(&self.message);
        Ok(())
    }

    fn flush(&mut self) -> RecordBatch {
        std::mem::replace(&mut self.columns, C::with_rows(self.capacity)).into_array().as_struct().into()
    }
}

macro_rules! roots {
    ($($name:literal => $column:ty),*) => {
        fn root_named(name: &str, capacity: usize) -> Option<Box<dyn Root>> {
            match name {
                $($name => Some(Box::new(Compiled::<$column>::new(capacity))),)*
                _ => None,
            }
        }
    };
}

// What `messages.mjs` makes of the workloads.
include!(env!("PROST_MESSAGES"));

pub struct Prost(Box<dyn Root>);

impl Decoder for Prost {
    fn new(_: u32, writer: String, _: &str, capacity: usize) -> Result<Self> {
        Ok(Self(root_named(first_message(writer)?.name(), capacity).ok_or("the message is not compiled in")?))
    }

    fn push(&mut self, body: &[u8]) -> Result<()> {
        self.0.push(after_indexes(body)?)
    }

    fn flush(&mut self) -> Result<RecordBatch> {
        Ok(self.0.flush())
    }
}
