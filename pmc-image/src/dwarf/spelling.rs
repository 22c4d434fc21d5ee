//! Spells out a C++ function that has no linkage name, as a demangler would.
//!
//! g++ gives none to static functions, lambdas and whatever lies in an anonymous namespace.

use std::cell::Cell;

use gimli::{AttributeValue, DwLang};

use super::entries::{Entries, Entry};
use crate::demangle;

/// Entries may refer to each other in a circle.
const MAX_STEPS: usize = 256;
const MAX_CHILDREN: usize = 64;
const MAX_LENGTH: usize = 16 << 10;
const CPP: [DwLang; 6] = [
    gimli::DW_LANG_C_plus_plus,
    gimli::DW_LANG_C_plus_plus_03,
    gimli::DW_LANG_C_plus_plus_11,
    gimli::DW_LANG_C_plus_plus_14,
    gimli::DW_LANG_C_plus_plus_17,
    gimli::DW_LANG_C_plus_plus_20,
];

/// `None` for a function whose plain name is its whole name, as in C.
pub fn full_name<'c, 'a>(entries: &Entries<'c, 'a>, function: &Entry<'c, 'a>) -> Option<String> {
    let declared = entries.origins(function).last()?;
    // dwz leaves the language out of the units that it makes.
    let language = language(&declared).or_else(|| language(function))?;
    let is_extern_c =
        declared.value(gimli::DW_AT_external).is_some() && entries.scope(&declared).is_none();
    if !CPP.contains(&language) || is_extern_c {
        return None;
    }
    let mut speller = Speller { entries, text: String::new(), steps: 0, lacks_type: false.into() };
    speller.name(function)?;
    (!speller.lacks_type.get()).then_some(speller.text)
}

fn language(entry: &Entry<'_, '_>) -> Option<DwLang> {
    let unit = entry.unit();
    match Entry::new(unit, unit.header.root_offset())?.value(gimli::DW_AT_language)? {
        AttributeValue::Language(language) => Some(language),
        _ => None,
    }
}

struct Speller<'e, 'c, 'a> {
    entries: &'e Entries<'c, 'a>,
    text: String,
    steps: usize,
    /// Whether one lies out of reach, in a type unit, and would pass for `void`.
    lacks_type: Cell<bool>,
}

impl<'c, 'a> Speller<'_, 'c, 'a> {
    fn write(&mut self, text: &str) -> Option<()> {
        self.text += text;
        self.steps += 1;
        (self.steps < MAX_STEPS && self.text.len() < MAX_LENGTH).then_some(())
    }

    /// That of a function, type or namespace, after its scopes.
    fn name(&mut self, entry: &Entry<'c, 'a>) -> Option<()> {
        self.write("")?;
        let origins: Vec<_> = self.entries.origins(entry).collect();
        let text = |name| origins.iter().find_map(|origin| origin.text(name));
        let declared = origins.last()?;
        let is_function = declared.tag() == gimli::DW_TAG_subprogram;
        if let Some(symbol) = text(gimli::DW_AT_linkage_name).filter(|_| is_function) {
            return self.write(&demangle(symbol));
        }
        let scope = self.entries.scope(declared);
        if let Some(scope) = &scope {
            self.name(scope)?;
            self.write("::")?;
        }
        let is_call = |member: &Entry<'_, '_>| {
            member.text(gimli::DW_AT_name).is_some_and(|name| name.starts_with("operator()"))
        };
        let is_lambda =
            || declared.children(MAX_CHILDREN).is_some_and(|all| all.iter().any(is_call));
        self.write(match text(gimli::DW_AT_name) {
            Some(name) if !name.starts_with("<lambda") => name,
            _ if declared.tag() == gimli::DW_TAG_namespace => "(anonymous namespace)",
            None if !is_lambda() => "{unnamed type}",
            _ => "{lambda}",
        })?;
        let is_extern_c = scope.is_none() && declared.value(gimli::DW_AT_external).is_some();
        if is_function && !is_extern_c { self.parameters(declared) } else { Some(()) }
    }

    fn parameters(&mut self, function: &Entry<'c, 'a>) -> Option<()> {
        let mut all = Vec::new();
        for child in function.children(MAX_CHILDREN)? {
            match child.tag() {
                gimli::DW_TAG_GNU_formal_parameter_pack => {
                    all.extend(child.children(MAX_CHILDREN)?)
                }
                gimli::DW_TAG_formal_parameter | gimli::DW_TAG_unspecified_parameters => {
                    all.push(child)
                }
                _ => {}
            }
        }
        let (hidden, shown): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|parameter| parameter.value(gimli::DW_AT_artificial).is_some());
        self.write("(")?;
        for (index, parameter) in shown.iter().enumerate() {
            self.write(if index > 0 { ", " } else { "" })?;
            match parameter.tag() {
                gimli::DW_TAG_formal_parameter => {
                    self.kind(self.without_const(self.type_of(parameter)))?
                }
                _ => self.write("...")?,
            }
        }
        let object =
            hidden.first().and_then(|this| self.type_of(&self.without_const(self.type_of(this))?));
        self.write(if object.is_some_and(|object| object.tag() == gimli::DW_TAG_const_type) {
            ") const"
        } else {
            ")"
        })
    }

    fn type_of(&self, entry: &Entry<'c, 'a>) -> Option<Entry<'c, 'a>> {
        let kind = self.entries.follow(entry, gimli::DW_AT_type);
        self.lacks_type.set(
            self.lacks_type.get() || kind.is_none() && entry.value(gimli::DW_AT_type).is_some(),
        );
        kind
    }

    /// That of a parameter itself is no part of the function's type.
    fn without_const(&self, kind: Option<Entry<'c, 'a>>) -> Option<Entry<'c, 'a>> {
        kind.and_then(|kind| {
            if kind.tag() == gimli::DW_TAG_const_type { self.type_of(&kind) } else { Some(kind) }
        })
    }

    fn kind(&mut self, kind: Option<Entry<'c, 'a>>) -> Option<()> {
        self.write("")?;
        let Some(kind) = kind else { return self.write("void") };
        let inner = self.type_of(&kind);
        let suffix = match kind.tag() {
            gimli::DW_TAG_pointer_type => "*",
            gimli::DW_TAG_reference_type => "&",
            gimli::DW_TAG_rvalue_reference_type => "&&",
            gimli::DW_TAG_const_type => " const",
            gimli::DW_TAG_volatile_type => " volatile",
            gimli::DW_TAG_array_type => "[]",
            gimli::DW_TAG_ptr_to_member_type => " ::*",
            gimli::DW_TAG_restrict_type | gimli::DW_TAG_typedef => "",
            gimli::DW_TAG_subroutine_type => {
                self.kind(inner)?;
                return self.parameters(&kind);
            }
            gimli::DW_TAG_base_type | gimli::DW_TAG_unspecified_type => {
                return self.write(base_type(kind.text(gimli::DW_AT_name)?));
            }
            _ => return self.name(&kind),
        };
        self.kind(inner)?;
        self.write(suffix)
    }
}

/// g++ has its own order of words.
fn base_type(name: &str) -> &str {
    match name {
        "short int" => "short",
        "long int" => "long",
        "long long int" => "long long",
        "short unsigned int" => "unsigned short",
        "long unsigned int" => "unsigned long",
        "long long unsigned int" => "unsigned long long",
        _ => name,
    }
}
