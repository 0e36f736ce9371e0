"""Random views of images. Each transform draws its parameters, then a pure function applies them."""
