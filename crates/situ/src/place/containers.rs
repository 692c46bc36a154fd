//! [`Place`] for tensors and the standard containers.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::Display;

use super::{Place, Role, Visitor, VisitorMut};
use crate::shape::for_each_tuple;
use crate::{DType, Tensor};

impl Place for Tensor {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        visitor.tensor(self, Role::Plain);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        visitor.tensor(self);
    }
}

impl<T: Place + ?Sized> Place for Box<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        T::visit(self, visitor);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        T::visit_mut(self, visitor);
    }
}

impl<T: Place + ?Sized> Place for &mut T {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        T::visit(self, visitor);
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        T::visit_mut(self, visitor);
    }
}

impl<T: Place> Place for Option<T> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.iter().for_each(|member| member.visit(visitor));
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.iter_mut().for_each(|member| member.visit_mut(visitor));
    }
}

/// Implements [`Place`] for collections. `$named` turns their iterators into (name, member) pairs.
macro_rules! collections {
    ($([$($generics:tt)*] $type:ty => $named:ident;)*) => {$(
        impl<T: Place, $($generics)*> Place for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                self.iter().$named().for_each(|(name, member)| visitor.member(name, member));
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                self.iter_mut().$named().for_each(|(name, member)| visitor.member(name, member));
            }
        }
    )*};
}
collections! {
    [] [T] => enumerate;
    [const N: usize] [T; N] => enumerate;
    [] Vec<T> => enumerate;
    [] VecDeque<T> => enumerate;
    [K: Display] BTreeMap<K, T> => into_iter;
    [K: Display, S] HashMap<K, T, S> => into_iter;
}

macro_rules! tuple {
    ($($type:ident $field:tt),*) => {
        impl<$($type: Place),*> Place for ($($type,)*) {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                $(visitor.member($field, &self.$field);)*
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                $(visitor.member($field, &mut self.$field);)*
            }
        }
    };
}
for_each_tuple!(tuple);

/// Settings hold no tensors, so a struct that has some can still derive [`Place`].
macro_rules! settings {
    ($($type:ty),*) => {$(
        impl Place for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                visitor.setting(self);
            }

            fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}
        }
    )*};
}
settings!((), bool, u8, u32, u64, usize, i8, i32, i64, isize, f32, f64, &str, String, DType);
