//! A rule's expression: parsing it, finding what it names, and evaluating it.

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use cel::parser::{ParseErrors, PrattParser};
use cel::{Context, Env, IdedExpr, Value};

use crate::{functions, variables};

const MAX_BYTES: usize = 4096;
/// Evaluation recurses, so a deeper expression could overflow the stack.
const MAX_DEPTH: usize = 64;
/// The library's errors can quote a whole value.
const MAX_ERROR_CHARACTERS: usize = 200;

pub struct Expression(IdedExpr);

impl Expression {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("is longer than {MAX_BYTES} bytes. Split it into several rules"));
        }
        // The library's usual parser is larger, and builds its tables anew in each call's fresh instance.
        let parser = PrattParser::new().enable_optional_syntax(true);
        let tree = parser.parse(text).map_err(|errors| describe_first(&errors))?;
        if is_deeper_than(&tree, MAX_DEPTH) {
            return Err(format!("nests more than {MAX_DEPTH} deep. Split it into several rules"));
        }
        Ok(Self(tree))
    }

    /// Fails if a variable or a function does not exist. Such a slip would otherwise deny every workload.
    pub fn check_names(&self, environment: &Env) -> Result<(), String> {
        let references = self.0.references();
        let known_variables = variables::ALL.map(|(name, _)| name);
        let is_unknown = |name: &&str| !known_variables.contains(name) && !functions::is_reserved(environment, name);
        if let Some(name) = references.variables().into_iter().filter(is_unknown).min() {
            return Err(format!("{name} is not a variable. Use {}", known_variables.join(", ")));
        }
        let is_unknown = |name: &&str| !functions::exists(environment, name);
        if let Some(name) = references.functions().into_iter().filter(is_unknown).min() {
            return Err(format!("{name} is not a function"));
        }
        Ok(())
    }

    /// Returns the conditions that the expression joins with `&&`, or else the whole of it.
    pub fn into_conditions(self) -> Vec<Self> {
        match self.0.expr {
            Expr::Call(call) if call.func_name == operators::LOGICAL_AND => {
                let operands = call.args.into_iter().map(Self);
                operands.flat_map(Self::into_conditions).collect()
            }
            _ => vec![self],
        }
    }

    pub fn names(&self, variable: &str) -> bool {
        self.0.references().has_variable(variable)
    }

    /// Says whether the expression names a variable, and never compares it with `null`.
    pub fn takes_for_granted(&self, variable: &str) -> bool {
        self.names(variable) && !any_node(&self.0, &|node| compares_with_null(node, variable))
    }

    /// Says whether the expression reads `variable.field`, and never asks `has(variable.field)`.
    pub fn takes_field_for_granted(&self, variable: &str, field: &str) -> bool {
        let selects = |is_test: bool| {
            any_node(&self.0, &|node| match node {
                Expr::Select(select) => {
                    select.test == is_test && select.field == field && is_variable(&select.operand, variable)
                }
                _ => false,
            })
        };
        selects(false) && !selects(true)
    }

    /// The error continues a sentence whose subject is the rule.
    pub fn evaluate(&self, context: &Context) -> Result<bool, String> {
        match context.resolve(&self.0) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(other) => Err(format!("gives a value of type {}, not true or false", other.type_of())),
            Err(error) => {
                let cause: String = error.to_string().chars().take(MAX_ERROR_CHARACTERS).collect();
                Err(format!("cannot be evaluated: {cause}"))
            }
        }
    }
}

fn describe_first(errors: &ParseErrors) -> String {
    let Some(error) = errors.errors.first() else {
        return "does not parse".to_owned();
    };
    let (line, column) = error.pos;
    format!("does not parse at line {line}, column {column}: {}", error.msg)
}

fn is_variable(node: &IdedExpr, variable: &str) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == variable)
}

fn compares_with_null(node: &Expr, variable: &str) -> bool {
    let Expr::Call(call) = node else {
        return false;
    };
    let is_null = |operand: &IdedExpr| matches!(operand.expr, Expr::Literal(LiteralValue::Null));
    [operators::EQUALS, operators::NOT_EQUALS].contains(&call.func_name.as_str())
        && call.args.iter().any(is_null)
        && call.args.iter().any(|operand| is_variable(operand, variable))
}

fn any_node(tree: &IdedExpr, test: &dyn Fn(&Expr) -> bool) -> bool {
    test(&tree.expr) || children(tree).into_iter().any(|child| any_node(child, test))
}

fn is_deeper_than(tree: &IdedExpr, depth: usize) -> bool {
    depth == 0 || children(tree).into_iter().any(|child| is_deeper_than(child, depth - 1))
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(it) => vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map.entries.iter().flat_map(|entry| operands(&entry.expr)).collect(),
        Expr::Struct(it) => it.entries.iter().flat_map(|entry| operands(&entry.expr)).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn operands(entry: &EntryExpr) -> Vec<&IdedExpr> {
    match entry {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    }
}
