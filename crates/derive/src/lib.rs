//! `#[derive(Place)]`. This crate is internal: use the macro through `situ`.

#![forbid(unsafe_code)]

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, LitStr, Result, parse_quote};

/// Implements `Place` for a struct or an enum by visiting each field under its name.
///
/// A field takes `#[place(skip)]`, `#[place(rename = "name")]`, or `#[place(flatten)]` to give its
/// members no prefix.
#[proc_macro_derive(Place, attributes(place))]
pub fn derive_place(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(expand).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    refuse_options(&input.attrs)?;
    let variants: Vec<(TokenStream, &Fields)> = match &input.data {
        Data::Struct(data) => vec![(quote!(Self), &data.fields)],
        Data::Enum(data) => {
            data.variants.iter().try_for_each(|variant| refuse_options(&variant.attrs))?;
            let path = |name| quote!(Self::#name);
            data.variants.iter().map(|variant| (path(&variant.ident), &variant.fields)).collect()
        }
        Data::Union(_) => return Err(Error::new(input.ident.span(), "a union cannot be `Place`")),
    };
    let mut visited_types = TokenStream::new();
    let arms = variants.iter().map(|(path, fields)| arm(path, fields, &mut visited_types));
    let arms = arms.collect::<Result<TokenStream>>()?;

    for parameter in input.generics.type_params_mut() {
        if mentions(visited_types.clone(), &parameter.ident) {
            parameter.bounds.push(parse_quote!(::situ::Place));
        }
    }
    let (name, (generics, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables)]
        impl #generics ::situ::Place for #name #arguments #bounds {
            fn visit(&self, visitor: &mut ::situ::Visitor<'_>) {
                match self { #arms }
            }

            fn visit_mut(&mut self, visitor: &mut ::situ::VisitorMut<'_>) {
                match self { #arms }
            }
        }
    })
}

/// The compiler would accept `#[place]` on a type or a variant, where it would do nothing.
fn refuse_options(attributes: &[Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("place")) {
        Some(attribute) => Err(Error::new(attribute.span(), "`#[place]` goes on a field")),
        None => Ok(()),
    }
}

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), name),
        TokenTree::Ident(ident) => ident == *name,
        _ => false,
    })
}

/// A match arm that visits the fields of one variant, whose types are added to `types`.
fn arm(path: &TokenStream, fields: &Fields, types: &mut TokenStream) -> Result<TokenStream> {
    let (mut bindings, mut visits) = (TokenStream::new(), TokenStream::new());
    let visitor = format_ident!("visitor");
    for (position, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        if let Some(name) = member_name(field, position)? {
            // With the field's span, a type that is not `Place` is reported at the field.
            let binding = format_ident!("field{position}", span = field.ty.span());
            field.ty.to_tokens(types);
            bindings.extend(quote!(#member: #binding,));
            visits.extend(quote_spanned!(field.ty.span()=> #visitor.member(#name, #binding);));
        }
    }
    Ok(quote!(#path { #bindings .. } => { #visits }))
}

/// The name to visit a field under, unless it is skipped.
fn member_name(field: &Field, position: usize) -> Result<Option<String>> {
    let own = field.ident.as_ref().map_or(position.to_string(), |name| name.unraw().to_string());
    let mut name = Some(own);
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("place")) {
        attribute.parse_nested_meta(|option| {
            name = match option.path.get_ident().map(ToString::to_string).as_deref() {
                Some("skip") => None,
                Some("flatten") => Some(String::new()),
                Some("rename") => Some(option.value()?.parse::<LitStr>()?.value()),
                _ => return Err(option.error("expected `skip`, `flatten` or `rename = \"name\"`")),
            };
            Ok(())
        })?;
    }
    Ok(name)
}
