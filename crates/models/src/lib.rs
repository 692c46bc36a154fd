//! Internal to Situ: pretrained models on the public API.
