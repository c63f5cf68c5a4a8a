# The R half of compare_r.py: fit each case in a folder with rpart, and write the results beside it.
library(rpart)

read_rows <- function(path) {
  rows <- read.csv(path, na.strings = "")
  for (name in grep("^f[0-9]|^y$", names(rows), value = TRUE))
    if (is.character(rows[[name]])) rows[[name]] <- factor(rows[[name]], ordered = grepl("[13579]$", name))
  rows
}

fit_case <- function(rows, options, ...) {
  given <- function(names) options[intersect(names, names(options))]
  parms <- given(c("split", "prior", "loss", "shrink"))
  parms$method <- options$xval_loss
  if (!is.null(parms$loss)) parms$loss <- matrix(parms$loss, nlevels(rows$y), byrow = TRUE)
  control <- modifyList(given(names(formals(rpart.control))), list(...))
  arguments <- list(
    as.formula(options$formula, env = asNamespace("survival")), rows, weights = rows$weight,
    method = options$method, control = do.call(rpart.control, control)
  )
  if (length(parms)) arguments$parms <- parms
  do.call(rpart, c(arguments, given("cost")))
}

split_table <- function(fit) {
  inner <- fit$frame[fit$frame$var != "<leaf>", ]
  if (!nrow(inner)) return(read.csv(text = "node,role,var,threshold,left,improve,adj,count"))
  sizes <- rbind(1, inner$ncompete, inner$nsurrogate)
  splits <- fit$splits
  numeric <- abs(splits[, "ncat"]) == 1
  left <- ifelse(splits[, "ncat"] < 0, "<", ">=")
  for (i in which(!numeric)) {
    levels <- attr(fit, "xlevels")[[rownames(splits)[i]]]
    left[i] <- paste(levels[fit$csplit[splits[i, "index"], seq_along(levels)] == 1], collapse = " ")
  }
  data.frame(
    node = rep(rownames(inner), colSums(sizes)),
    role = rep(rep(c("primary", "competitor", "surrogate"), nrow(inner)), sizes),
    var = rownames(splits), threshold = ifelse(numeric, splits[, "index"], NA), left = left,
    splits[, c("improve", "adj", "count"), drop = FALSE], row.names = NULL
  )
}

# NA for a row that no primary or surrogate split sends on: R's last resort is one of the listed differences.
predictions <- function(fit, rows) {
  values <- as.matrix(predict(fit, rows))
  fit$control$usesurrogate <- min(1, fit$control$usesurrogate)
  fit$frame$yval <- as.numeric(fit$frame$var == "<leaf>")
  values[predict(fit, rows, type = "vector") == 0, ] <- NA
  values
}

tables <- function(fit, new) {
  nodes <- as.integer(rownames(fit$frame))
  list(
    frame = data.frame(node = nodes, fit$frame[names(fit$frame) != "yval2"]),
    splits = split_table(fit),
    where = data.frame(node = nodes[fit$where]),
    cptable = fit$cptable,
    importance = data.frame(var = as.character(names(fit$variable.importance)), value = as.numeric(fit$variable.importance)),
    predictions = predictions(fit, new)
  )
}

for (folder in list.dirs(commandArgs(trailingOnly = TRUE), recursive = FALSE)) tryCatch({
  listed <- read.csv(file.path(folder, "options.csv"), colClasses = "character")
  options <- lapply(split(listed$value, listed$name), type.convert, as.is = TRUE)
  rows <- read_rows(file.path(folder, "rows.csv"))
  train <- rows[!is.na(rows$fold), ]
  fits <- list(full = fit_case(train, options, cp = -1, xval = 0), fit = fit_case(train, options, xval = train$fold))
  for (name in names(fits)) {
    parts <- tables(fits[[name]], rows[is.na(rows$fold), ])
    for (part in names(parts))
      write.csv(parts[[part]], file.path(folder, paste(name, part, "csv", sep = ".")), row.names = FALSE)
  }
}, error = function(error) writeLines(conditionMessage(error), file.path(folder, "error.txt")))
