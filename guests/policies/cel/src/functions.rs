//! The functions that an expression can call: CEL's own, its extension for strings, and two of ours.

use std::sync::Arc;

use cel::extractors::This;
use cel::{Context, Env, ExecutionError, Value};
use rayprism_policy_sdk::{Quantity, Result};
use regex_lite::Regex;

const QUANTITY: &str = "quantity";
const MATCHES: &str = "matches";
/// The library evaluates these itself, so its environment does not list them.
const SHORT_CIRCUITING: [&str; 2] = ["or", "orValue"];
/// What may stand before a function's name, as in `optional.of(1)`.
const NAMESPACES: [&str; 2] = ["optional", "strings"];

pub fn environment() -> Env {
    let mut environment = Env::stdlib();
    environment
        .add_extension(cel::extensions::strings)
        .expect("the library's extension fits its own functions");
    environment
}

/// Returns a context with all functions, and no variables yet.
pub fn context() -> Result<Context<'static, 'static>> {
    let mut context = Context::with_env(Arc::new(environment()));
    context.add_function(QUANTITY, quantity)?;
    context.add_function(MATCHES, matches)?;
    Ok(context)
}

/// Says whether there is a function or an operator of that name.
pub fn exists(environment: &Env, name: &str) -> bool {
    let is_operator = name.contains(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let is_declared = |name: &str| environment.function(name).is_some();
    is_operator
        || [QUANTITY, MATCHES].contains(&name)
        || SHORT_CIRCUITING.contains(&name)
        || is_declared(name)
        || NAMESPACES.iter().any(|space| is_declared(&format!("{space}.{name}")))
}

/// Says whether a name that looks like a variable's is that of a type, or of a namespace of functions.
pub fn is_reserved(environment: &Env, name: &str) -> bool {
    NAMESPACES.contains(&name) || environment.types().find_type(name).is_some()
}

/// Returns the amount of a Kubernetes quantity, which a manifest may give as a string or as a number.
fn quantity(given: Value) -> Result<f64, ExecutionError> {
    let json = match given {
        Value::String(text) => text.as_str().into(),
        Value::Int(number) => number.into(),
        Value::UInt(number) => number.into(),
        Value::Float(number) => number.into(),
        other => {
            let message = format!("must get a string or a number, not a {}", other.type_of());
            return Err(ExecutionError::function_error(QUANTITY, message));
        }
    };
    match <Quantity as TryFrom<rayprism_policy_sdk::Value>>::try_from(json) {
        Ok(quantity) => Ok(quantity.value()),
        Err(message) => Err(ExecutionError::function_error(QUANTITY, message)),
    }
}

/// CEL's `matches`. The library's own needs an engine that is larger than all the rest of this policy.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let regex = Regex::new(&pattern).map_err(|error| ExecutionError::function_error(MATCHES, error))?;
    Ok(regex.is_match(&text))
}
