# Called by record_survival.py with a folder that holds rows.csv and times.csv. It writes its results there.
library(survival)
setwd(commandArgs(trailingOnly = TRUE))
everyone <- read.csv("rows.csv")
times <- read.csv("times.csv")$time
rows <- subset(everyone, w > 0)

# A Cox model of nothing but an offset has Breslow's baseline for those rates. survfit gives the curve of a
# row with the weighted mean offset.
rows$known <- log(rows$training_rate) + rows$shift
cox <- coxph(Surv(start, stop, event) ~ offset(known), rows, weights = w, ties = "breslow", robust = FALSE)
hazard <- summary(survfit(cox, ctype = 1, se.fit = FALSE), times = times, extend = TRUE)$cumhaz
risks <- everyone$rate * exp(everyone$shift - weighted.mean(rows$known, rows$w))
write.csv(exp(-outer(risks, hazard)), "curves.csv", row.names = FALSE)

agreement <- concordance(Surv(start, stop, event) ~ I(rate * exp(shift)), rows, weights = w, reverse = TRUE)
write.csv(data.frame(concordance = agreement$concordance), "concordance.csv", row.names = FALSE)

bands <- NULL
for (node in unique(rows$node)) {
  own <- rows[rows$node == node, ]
  own$id <- seq_len(nrow(own))
  fit <- survfit(Surv(start, stop, event) ~ 1, own, weights = w, id = id, robust = any(rows$w %% 1 != 0))
  shown <- summary(fit)
  bands <- rbind(bands, with(shown, data.frame(node, time, at_risk = n.risk, survival = surv, lower, upper)))
}
write.csv(bands, "bands.csv", row.names = FALSE)
