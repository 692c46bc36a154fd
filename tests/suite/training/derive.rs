//! `#[derive(Place)]` on every kind of type.

use situ::nn::Param;

use super::*;

#[derive(Place)]
struct Unit;

#[derive(Place)]
struct Pair(Tensor, Option<Param>, Unit);

#[derive(Place)]
enum Tree<T> {
    Empty,
    Leaf(T),
    Fork { left: Box<Tree<T>>, right: Box<Tree<T>> },
}

#[derive(Place)]
struct Everything<'a, T, F, const N: usize>
where
    F: Fn() -> usize,
{
    r#type: [T; N],
    #[place(rename = "LayerNorm")]
    norm: Pair,
    #[place(flatten)]
    tree: Tree<Tensor>,
    #[place(skip)]
    skipped: (Tensor, F),
    visitor: &'a mut Tensor,
    label: &'a str,
}

#[test]
fn fields_are_named_and_moved_as_their_attributes_say() -> Result<()> {
    let x = |value: f32| Tensor::new(value).and_then(|x| x.to("cpu"));
    let (left, right) = (Box::new(Tree::Empty), Box::new(Tree::Leaf(x(4.0)?)));
    let mut borrowed = x(5.0)?;
    let mut all = Everything {
        r#type: [x(0.0)?, x(1.0)?],
        norm: Pair(x(2.0)?, Some(Param::new(&x(3.0)?)?), Unit),
        tree: Tree::Fork { left, right },
        skipped: (x(9.0)?, || 7),
        visitor: &mut borrowed,
        label: "text",
    };
    all.move_to(gpu())?;
    let names = ["type.0", "type.1", "LayerNorm.0", "LayerNorm.1", "right.0", "visitor"];
    assert_eq!(all.devices(), names.map(|name| (name.to_string(), gpu())));
    for (position, name) in names.into_iter().enumerate() {
        assert_eq!(all.named_tensors()[name].item::<f32>()?, position as f32);
    }
    assert_eq!((all.skipped.0.device(), all.skipped.1()), (&Device::cpu(), 7));
    assert_eq!(borrowed.device(), &gpu());
    Ok(())
}
