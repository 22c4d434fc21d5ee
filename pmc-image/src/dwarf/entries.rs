//! Finds DWARF's entries by reference, also in other units, as link-time optimisation and dwz
//! need, and by what they lie in.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use gimli::{
    AttributeValue, DebugInfoOffset, DebuggingInformationEntry, DwAt, DwTag, Dwarf, DwarfFileType,
    Unit, UnitHeader, UnitOffset, UnitRef,
};

use super::load::Reader;

/// An inlined copy refers to the abstract function, and that to a declaration in a class.
const MAX_REFERENCES: usize = 4;
const SCOPES: [DwTag; 6] = [
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_enumeration_type,
    gimli::DW_TAG_subprogram,
];

#[derive(Clone)]
enum Home<'c, 'a> {
    Lent(&'c Unit<Reader<'a>>),
    Parsed(Rc<Unit<Reader<'a>>>),
}

#[derive(Clone)]
pub struct Entry<'c, 'a> {
    dwarf: &'c Dwarf<Reader<'a>>,
    home: Home<'c, 'a>,
    own: DebuggingInformationEntry<Reader<'a>>,
}

impl<'c, 'a> Entry<'c, 'a> {
    pub fn new(unit: UnitRef<'c, Reader<'a>>, offset: UnitOffset) -> Option<Self> {
        Some(Self { dwarf: unit.dwarf, home: Home::Lent(unit.unit), own: unit.entry(offset).ok()? })
    }

    pub fn unit(&self) -> UnitRef<'_, Reader<'a>> {
        match &self.home {
            Home::Lent(unit) => UnitRef::new(self.dwarf, unit),
            Home::Parsed(unit) => UnitRef::new(self.dwarf, unit),
        }
    }

    pub fn tag(&self) -> DwTag {
        self.own.tag()
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        self.own.attr_value(name)
    }

    pub fn text(&self, name: DwAt) -> Option<&'a str> {
        str::from_utf8(self.unit().attr_string(self.value(name)?).ok()?.slice()).ok()
    }

    /// Its first `limit` children.
    pub fn children(&self, limit: usize) -> Option<Vec<Self>> {
        let (unit, mut children) = (self.unit(), Vec::new());
        let mut tree = unit.entries_tree(Some(self.own.offset())).ok()?;
        let mut nodes = tree.root().ok()?.children();
        while let Some(node) = nodes.next().ok()?.filter(|_| children.len() < limit) {
            children.push(Self {
                dwarf: self.dwarf,
                home: self.home.clone(),
                own: node.entry().clone(),
            });
        }
        Some(children)
    }

    fn at(&self, offset: UnitOffset) -> Option<Self> {
        Some(Self {
            dwarf: self.dwarf,
            home: self.home.clone(),
            own: self.unit().entry(offset).ok()?,
        })
    }
}

/// Each scope of a unit in order, with the scope that it lies in.
type Scopes = Vec<(UnitOffset, Option<UnitOffset>)>;

pub struct Entries<'c, 'a> {
    main: &'c Dwarf<Reader<'a>>,
    /// Those of the main file, and of the supplement.
    units: [Units<'a>; 2],
    /// By where a unit lies in memory.
    scopes: RefCell<HashMap<usize, Scopes>>,
}

#[derive(Default)]
struct Units<'a> {
    headers: OnceCell<Vec<UnitHeader<Reader<'a>>>>,
    parsed: RefCell<HashMap<usize, Rc<Unit<Reader<'a>>>>>,
}

impl<'a> Units<'a> {
    fn find<'c>(
        &self,
        dwarf: &'c Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<Entry<'c, 'a>> {
        let headers = self.headers.get_or_init(|| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()?).collect()
        });
        let after = headers.partition_point(|header| header.offset().0 <= offset.0);
        let header = headers.get(after.checked_sub(1)?)?;
        let known = self.parsed.borrow().get(&after).cloned();
        let unit = known.or_else(|| Some(dwarf.unit(*header).ok()?.into()))?;
        self.parsed.borrow_mut().insert(after, unit.clone());
        let own = unit.entry(offset.to_unit_offset(header)?).ok()?;
        Some(Entry { dwarf, home: Home::Parsed(unit), own })
    }
}

impl<'c, 'a> Entries<'c, 'a> {
    pub fn new(main: &'c Dwarf<Reader<'a>>) -> Self {
        Self { main, units: Default::default(), scopes: RefCell::default() }
    }

    /// The entry that an attribute of `from` refers to.
    pub fn follow(&self, from: &Entry<'c, 'a>, name: DwAt) -> Option<Entry<'c, 'a>> {
        let is_in_supplement = self.main.sup().is_some_and(|sup| std::ptr::eq(sup, from.dwarf));
        match from.value(name)? {
            AttributeValue::UnitRef(offset) => from.at(offset),
            AttributeValue::DebugInfoRef(offset) if from.dwarf.file_type == DwarfFileType::Main => {
                self.units[usize::from(is_in_supplement)].find(from.dwarf, offset)
            }
            AttributeValue::DebugInfoRefSup(offset) => self.units[1].find(self.main.sup()?, offset),
            _ => None,
        }
    }

    /// `entry`, what it is a copy of, and so on to its first declaration.
    pub fn origins(&self, entry: &Entry<'c, 'a>) -> impl Iterator<Item = Entry<'c, 'a>> {
        let origin = |entry: &Entry<'c, 'a>| {
            let origin = self.follow(entry, gimli::DW_AT_abstract_origin);
            origin.or_else(|| self.follow(entry, gimli::DW_AT_specification))
        };
        std::iter::successors(Some(entry.clone()), origin).take(MAX_REFERENCES)
    }

    /// The namespace, type or function in which a namespace, type or function is declared.
    pub fn scope(&self, entry: &Entry<'c, 'a>) -> Option<Entry<'c, 'a>> {
        let (unit, mut known) = (entry.unit(), self.scopes.borrow_mut());
        let scopes = known.entry(std::ptr::from_ref(unit.unit).addr()).or_insert_with(|| {
            let mut scopes = Scopes::new();
            _ = read_scopes(unit, &mut scopes);
            scopes
        });
        let at = scopes.binary_search_by_key(&entry.own.offset(), |scope| scope.0).ok()?;
        entry.at(scopes[at].1?)
    }
}

fn read_scopes(unit: UnitRef<'_, Reader<'_>>, scopes: &mut Scopes) -> gimli::Result<()> {
    let (mut entries, mut open) = (unit.entries_raw(None)?, Vec::<(isize, UnitOffset)>::new());
    while !entries.is_empty() {
        let (depth, offset) = (entries.next_depth(), entries.next_offset());
        let Some(kind) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(kind.attributes())?;
        while open.pop_if(|outer| outer.0 >= depth).is_some() {}
        if SCOPES.contains(&kind.tag()) {
            scopes.push((offset, open.last().map(|outer| outer.1)));
            open.push((depth, offset));
        }
    }
    Ok(())
}
