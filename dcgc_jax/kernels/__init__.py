"""The sparse products, and the noise that fuses with them."""
