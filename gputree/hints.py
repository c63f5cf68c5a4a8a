"""What to say of an unknown option: other libraries' names for ours, and likely misspellings."""

import difflib
from collections.abc import Collection

# Each of our options, the names that scikit-learn, XGBoost, LightGBM, CatBoost and R's forests have for it,
# and what to know beyond the name.
_OURS = {
    "mfinal": (
        "n_estimators num_boost_round num_round num_iterations num_trees n_trees ntree ntrees nrounds "
        "iterations max_iter",
        "",
    ),
    "mtry": (
        "max_features colsample_bytree colsample_bylevel colsample_bynode feature_fraction "
        "feature_fraction_bynode rsm",
        ", which draws columns at each node",
    ),
    "subsample": ("max_samples bagging_fraction sample_fraction bag_fraction sampsize", ""),
    "learning_rate": ("eta shrinkage shrinkage_rate", ""),
    "l2": ("reg_lambda lambda lambda_l2 l2_regularization l2_leaf_reg", ""),
    "min_hessian": ("min_child_weight min_sum_hessian_in_leaf", ""),
    "min_gain": ("gamma min_split_loss min_split_gain min_gain_to_split", ""),
    "smoothing": ("cat_smooth", ""),
    "patience": ("early_stopping early_stopping_rounds early_stopping_round n_iter_no_change", ""),
    "validation": ("eval_set evals valid_sets validation_fraction", ", a table of held-out rows"),
    "maxdepth": ("max_depth depth interaction_depth", ""),
    "minsplit": ("min_samples_split min_node_size", ", a number of rows"),
    "minbucket": ("min_samples_leaf min_data_in_leaf min_child_samples nodesize", ", a number of rows"),
    "cp": ("ccp_alpha min_impurity_decrease", ", a share of the root's risk"),
    "split": ("criterion splitrule", ', which is "gini" or "information"'),
    "method": ("objective", ""),
    "metric": ("scoring eval_metric", ""),
    "weights": ("sample_weight weight case_weights", ""),
    "xval": ("cv nfold n_folds n_splits folds", ""),
    "seed": ("random_state random_seed", ""),
    "threads": ("n_jobs nthread num_threads thread_count", ""),
    "device": ("device_type task_type gpu_id", ""),
    "progress": ("verbose verbosity", ""),
}
_SYNONYMS = {name: ours for ours, (names, _) in _OURS.items() for name in names.split()}
_ENSEMBLES = "gradient_boosting, random_forest, boosting and bagging"
# Where the options are that only some models have.
_HOMES = {
    "mfinal": _ENSEMBLES,
    "mtry": "random_forest and gradient_boosting",
    "max_node_levels": "random_forest",
    "subsample": "gradient_boosting",
    "learning_rate": "gradient_boosting and boosting",
    "l2": "gradient_boosting",
    "min_hessian": "gradient_boosting",
    "min_gain": "gradient_boosting",
    "smoothing": "gradient_boosting",
    "level_cost": "gradient_boosting",
    "mindepth": "gradient_boosting",
    "patience": "gradient_boosting and boosting",
    "validation": "gradient_boosting and boosting",
}
_CLASS_WEIGHTS = (
    "class_weight", "class_weights", "classwt", "scale_pos_weight", "is_unbalance", "auto_class_weights",
)  # fmt: skip
# Options that have no counterpart, and what serves in their place.
_ADVICE = {
    "control parms params": "pass its entries as keywords, such as cp=0.01",
    "max_leaf_nodes num_leaves max_leaves maxnodes": "limit a tree's size with maxdepth or minbucket",
    "oob_score oob_error": "a fitted forest or bagging always has oob_error and oob_predictions",
    "bootstrap replace": "forests and bagging draw rows with replacement; give other draws as 'samples'",
    "max_bin max_bins border_count tree_method": "every split is exact, so there are no bins",
    "categorical_feature categorical_features cat_features enable_categorical": (
        "columns of text or categories are factors as they are; for numbers write factor(name) in the formula"
    ),
}


def hint(name: str, known: Collection[str]) -> str:
    """Advice for someone who gave an option that is not among the `known`; empty if there is none."""
    usual = name.lower().replace(".", "_").replace("-", "_")
    for names, advice in _ADVICE.items():
        if usual in names.split():
            return advice
    if usual in _CLASS_WEIGHTS:
        if "prior" in known:
            return "use 'prior' (equal shares balance the classes), 'loss', or 'weights' for each row"
        return "use 'weights', with each row's class weight"
    ours = _SYNONYMS.get(usual, usual)
    if ours == "min_gain" and ours not in known and "cp" in known:
        ours = "cp"
    if ours in _OURS and ours in known:
        return f"did you mean {ours!r}{_OURS[ours][1]}?"
    if ours in _HOMES:
        return f"see {ours!r}, an option of {_HOMES[ours]}"
    near = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {near[0]!r}?" if near else ""
