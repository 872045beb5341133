//! A `Database` with resolved references, shared by the checks and the renderers.

use std::collections::HashSet;

use super::{
    Database, DeleteAction, Entity, Enum, Exclusion, Field, FieldType, ForeignKey, NameMap,
};

pub struct Catalog<'a> {
    pub database: &'a Database,
    pub tables: Vec<Table<'a>>,
    positions: NameMap<usize>,
    enums: NameMap<&'a Enum>,
}

pub struct Table<'a> {
    pub entity: &'a Entity,
    /// The index in `Catalog::tables`.
    pub position: usize,
    pub primary_key: Vec<&'a Field>,
    fields: NameMap<&'a Field>,
    uniquely_indexed: NameMap<()>,
}

impl<'a> Catalog<'a> {
    pub fn new(database: &'a Database) -> Self {
        let entities = database.entities.iter().enumerate();
        Self {
            database,
            tables: entities
                .clone()
                .map(|(position, entity)| Table::new(position, entity))
                .collect(),
            positions: entities.map(|(position, entity)| (&entity.name, position)).collect(),
            enums: database.enums.iter().map(|definition| (&definition.name, definition)).collect(),
        }
    }

    pub fn find_table(&self, name: &str) -> Option<&Table<'a>> {
        self.positions.get(name).map(|position| &self.tables[*position])
    }

    pub fn find_enum(&self, name: &str) -> Option<&'a Enum> {
        self.enums.get(name).copied()
    }

    pub fn resolve_enum(&self, field: &Field) -> Option<&'a Enum> {
        self.find_enum(&field.references).filter(|_| field.kind == FieldType::Enum)
    }

    /// Resolves `field.references`: `entity` denotes that entity's primary key, and `entity.field`
    /// or `entity(field)` the named field.
    pub fn resolve_foreign_key(&self, field: &Field) -> Option<(&Table<'a>, &'a Field)> {
        let reference = field.get_foreign_key()?;
        if let Some(table) = self.find_table(reference) {
            return Some((table, table.get_single_key()?));
        }
        let sql_syntax = reference.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let candidates = [reference.split_once('.'), reference.rsplit_once('.'), sql_syntax];
        candidates.into_iter().flatten().find_map(|(entity, field)| {
            let table = self.find_table(entity)?;
            Some((table, table.find_field(field)?))
        })
    }

    /// Resolves `key` of `table`, with its fields in the order of the parent's key, as MySQL
    /// requires. The error describes the violation.
    pub fn resolve_composite_key(
        &self,
        table: &Table<'a>,
        key: &ForeignKey,
    ) -> Result<ResolvedForeignKey<'_, 'a>, &'static str> {
        let parent = self.find_table(&key.entity).ok_or("names an unknown entity")?;
        let (fields, targets) = table
            .find_fields(&key.fields)
            .zip(parent.find_fields(&key.entity_fields))
            .ok_or("names an unknown field")?;
        if fields.is_empty() || fields.len() != targets.len() {
            return Err("does not have one field for each of `entity_fields`");
        }
        if fields.iter().zip(&targets).any(|(field, target)| field.kind != target.kind) {
            return Err("pairs fields of different types");
        }
        let unique_indexes = parent.resolve_indexes().into_iter().filter(|index| index.unique);
        let single = targets.iter().filter(|target| parent.is_unique(target));
        let candidates =
            unique_indexes.map(|index| index.fields).chain([parent.primary_key.clone()]);
        let reorder = |candidate: Vec<&'a Field>| {
            let position = |field: &&Field| targets.iter().position(|target| target == field);
            let ordered = candidate.iter().map(|field| Some(fields[position(field)?]));
            let fields = ordered.collect::<Option<_>>()?;
            Some(ResolvedForeignKey {
                fields,
                parent,
                targets: candidate,
                on_delete: key.on_delete,
            })
        };
        candidates
            .chain(single.map(|target| vec![*target]))
            .filter(|candidate| candidate.len() == targets.len())
            .find_map(reorder)
            .ok_or("refers to fields that are neither a primary key nor a unique index")
    }

    /// Returns the single-field and composite foreign keys of `table` that resolve.
    pub fn list_foreign_keys(&self, table: &Table<'a>) -> Vec<ResolvedForeignKey<'_, 'a>> {
        let single = table.entity.fields.iter().filter_map(|field| {
            let (parent, key) = self.resolve_foreign_key(field)?;
            let on_delete = field.on_delete;
            Some(ResolvedForeignKey { fields: vec![field], parent, targets: vec![key], on_delete })
        });
        let keys = table.entity.foreign_keys.iter();
        single.chain(keys.filter_map(|key| self.resolve_composite_key(table, key).ok())).collect()
    }
}

impl<'a> Table<'a> {
    fn new(position: usize, entity: &'a Entity) -> Self {
        let single_field_indexes = entity
            .indexes
            .iter()
            .filter(|index| index.unique && index.fields.len() == 1 && !index.is_partial());
        Self {
            entity,
            position,
            primary_key: entity.fields.iter().filter(|field| field.primary_key).collect(),
            fields: entity.fields.iter().map(|field| (&field.name, field)).collect(),
            uniquely_indexed: NameMap::from_names(
                single_field_indexes.flat_map(|index| &index.fields),
            ),
        }
    }

    pub fn find_field(&self, name: &str) -> Option<&'a Field> {
        self.fields.get(name).copied()
    }

    /// Returns `None` if any of `names` is unknown.
    pub fn find_fields(&self, names: &[String]) -> Option<Vec<&'a Field>> {
        names.iter().map(|name| self.find_field(name)).collect()
    }

    /// Returns the equality fields and the range bounds. The error describes the violation.
    pub fn resolve_exclusion(
        &self,
        exclusion: &Exclusion,
    ) -> Result<(Vec<&'a Field>, [&'a Field; 2]), &'static str> {
        use FieldType::{Bigint, Date, Decimal, Integer, Json, Time, Timestamp};
        let bounds = self.find_field(&exclusion.start).zip(self.find_field(&exclusion.end));
        let (fields, (start, end)) =
            self.find_fields(&exclusion.fields).zip(bounds).ok_or("names an unknown field")?;
        let is_range = matches!(start.kind, Timestamp | Date | Time | Integer | Bigint | Decimal);
        if !is_range || start.kind != end.kind || start == end {
            return Err("needs two fields of one time, date or exact number type as its range");
        }
        if fields.iter().any(|field| field.kind == Json) {
            return Err("compares a JSON field");
        }
        Ok((fields, [start, end]))
    }

    /// Returns the primary key, or `None` if it is composite or missing.
    pub fn get_single_key(&self) -> Option<&'a Field> {
        self.primary_key.first().copied().filter(|_| self.primary_key.len() == 1)
    }

    pub fn is_single_key(&self, field: &Field) -> bool {
        field.primary_key && self.primary_key.len() == 1
    }

    /// Returns whether a key, constraint or single-field index makes `field` unique.
    pub fn is_unique(&self, field: &Field) -> bool {
        field.unique || self.is_single_key(field) || self.uniquely_indexed.contains(&field.name)
    }

    /// Returns the declared indexes, except those that are partial, empty, redundant or invalid.
    pub fn resolve_indexes(&self) -> Vec<ResolvedIndex<'a>> {
        let names =
            |fields: &[&'a Field]| fields.iter().map(|field| &field.name).collect::<Vec<_>>();
        let unique_fields = self.entity.fields.iter().filter(|field| self.is_unique(field));
        let mut seen: HashSet<_> = unique_fields.map(|field| names(&[field])).collect();
        seen.extend([names(&self.primary_key), Vec::new()]);

        // Unique indexes come first, since each subsumes a non-unique index on the same fields.
        let (unique, non_unique): (Vec<_>, _) = self
            .entity
            .indexes
            .iter()
            .filter(|index| !index.is_partial())
            .partition(|index| index.unique);
        let resolved = unique.into_iter().chain(non_unique).filter_map(|index| {
            Some(ResolvedIndex { fields: self.find_fields(&index.fields)?, unique: index.unique })
        });
        resolved.filter(|index| seen.insert(names(&index.fields))).collect()
    }
}

pub struct ResolvedIndex<'a> {
    pub fields: Vec<&'a Field>,
    pub unique: bool,
}

pub struct ResolvedForeignKey<'c, 'a> {
    pub fields: Vec<&'a Field>,
    pub parent: &'c Table<'a>,
    pub targets: Vec<&'a Field>,
    pub on_delete: DeleteAction,
}
