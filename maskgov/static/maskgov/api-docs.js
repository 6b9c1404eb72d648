"use strict";

const domNode = document.querySelector("[data-schema]");
// Without `validatorUrl: null`, the page would send its address to swagger.io. Highlighting needs inline styles.
SwaggerUIBundle({ domNode, url: domNode.dataset.schema, validatorUrl: null, syntaxHighlight: false, defaultModelsExpandDepth: -1 });
