"use strict";

const domNode = document.querySelector("[data-schema]");
// Without `validatorUrl: null`, the page would send its address to swagger.io. Highlighting needs inline styles.
// So long a list is drawn only as far as it is seen, which the browser cannot search, so it has a filter.
SwaggerUIBundle({ domNode, url: domNode.dataset.schema, filter: true, validatorUrl: null, syntaxHighlight: false, defaultModelsExpandDepth: -1 });
