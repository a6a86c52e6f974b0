/** The HTML report's entry point. */
document.title = "Step Time";
